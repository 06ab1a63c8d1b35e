// The steps that make indices or check them.
#include "graph/primitives/indexing.h"

#include "cpu/steps/kernel.h"
#include "graph/element_types.h"

namespace steppe::cpu {

void emit_index_check(Builder& builder, const graph::Node& scatter, const Place& indices) {
  const Place dense = in_c_order(builder, indices);
  builder.emit(
      make_step([rows = graph::IndexedRows(scatter), at = builder.use(dense)](const Frame& frame) {
        for (std::int64_t i = 0; i < rows.batch * rows.count; ++i) rows.row(frame[at], i);
      }),
      "check indices " + to_string(dense));
}

Place emit_iota(Builder& builder, const graph::Node& node, const std::vector<Place>&,
                const Sink* sink) {
  Place out = dense_destination(builder, node.spec, sink);
  builder.emit(make_step([dtype = out.dtype, count = out.shape()[0],
                          to = builder.use(out)](const Frame& frame) {
                 graph::visit_dtype(dtype, [&]<class T>(T) {
                   T* const values = reinterpret_cast<T*>(frame[to]);
                   std::int64_t i = 0;
                   // The compiler turns an inner loop of fixed length into vector stores.
                   if constexpr (std::is_same_v<T, std::int32_t>) {
                     for (const std::int64_t end = count / 16 * 16; i < end; i += 16) {
                       for (std::uint32_t j = 0; j < 16; ++j)
                         values[i + j] = static_cast<T>(static_cast<std::uint32_t>(i) + j);
                     }
                   }
                   for (const std::int64_t end = count; i < end; ++i)
                     values[i] = graph::convert<T>(i);
                 });
               }),
               "iota -> " + to_string(out));
  return out;
}

}  // namespace steppe::cpu
