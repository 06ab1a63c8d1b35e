// The plain loops that convert between dtypes.
#include "graph/element_types.h"
#include "graph/primitives/elementwise.h"

namespace steppe::graph {
namespace {

template <class From, class To>
void cast_loop(const Tile& tile) {
  const Tile::Input& in = tile.in[0];
  for (std::int64_t row = 0; row < tile.rows; ++row) {
    const From* from = static_cast<const From*>(in.data) + row * in.row_stride;
    To* to = static_cast<To*>(tile.out) + row * tile.out_row_stride;
    for (std::int64_t i = 0, n = tile.columns, stride = in.column_stride; i < n; ++i) {
      to[i] = convert<To>(from[i * stride]);
    }
  }
}

}  // namespace

TileLoop plain_cast(DType from, DType to) {
  return visit_dtype(from, [&]<class From>(From) {
    return visit_dtype(to, []<class To>(To) -> TileLoop { return cast_loop<From, To>; });
  });
}

}  // namespace steppe::graph
