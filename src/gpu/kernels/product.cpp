// Chooses how a Dot runs: by the vendor's BLAS, or by one of the kernels of product_tile.h.
#include <algorithm>
#include <bit>
#include <limits>
#include <numeric>

#include "gpu/kernels/product_tile.h"
#include "graph/primitives/windows.h"

namespace steppe::gpu {
namespace {

using graph::DotAxes;
using graph::message;

// The place as `batch` matrices, if the library can take it as it is.
std::optional<MatrixLayout> as_matrices(const Place& place, std::int64_t batch, std::int64_t rows,
                                        std::int64_t columns) {
  const auto flat = place.layout.reshaped({batch, rows, columns});
  if (place.kind != Place::Kind::Memory || !flat) return std::nullopt;
  const Shape& strides = flat->strides;
  const bool is_transposed = strides[2] != 1;
  const std::int64_t leading = strides[is_transposed ? 2 : 1];
  const bool fits = strides[is_transposed ? 1 : 2] == 1 && (batch == 1 || strides[0] > 0) &&
                    leading >= (is_transposed ? rows : columns) &&
                    leading <= std::numeric_limits<int>::max();
  if (!fits) return std::nullopt;
  return MatrixLayout{is_transposed, leading, batch > 1 ? strides[0] : 0, alignment_of(place)};
}

std::optional<MatrixLayout> as_addend(const Place& place, const DotAxes& axes) {
  const auto rows = place.layout.reshaped({axes.batch * axes.m, axes.n});
  if (place.kind == Place::Kind::Memory && rows && rows->strides == Shape{0, 1})
    return MatrixLayout{.alignment = alignment_of(place)};
  const auto matrices = as_matrices(place, axes.batch, axes.m, axes.n);
  return matrices && !matrices->is_transposed ? matrices : std::nullopt;
}

// Returns the addend itself if the library can take it, and else a copy. Only one row of a bias is
// copied.
Place fit_to_add(Builder& builder, const Place& place, const DotAxes& axes) {
  const std::optional<MatrixLayout> layout = as_addend(place, axes);
  if (!layout) return in_c_order(builder, place);
  if (layout->leading != 0 || layout->alignment >= kBiasAlignment) return place;
  const Place row = copy_of(builder, place.with({{axes.n}, {1}, place.layout.offset}));
  return row.with({place.shape(), place.strides(), row.layout.offset});
}

// The copy is column-major if the operand is, so that its reads coalesce.
Place copy_as_matrices(Builder& builder, const Place& place, int batch_axes, int row_axes) {
  if (!lies_by_columns(place.layout, batch_axes, row_axes)) return in_c_order(builder, place);
  std::vector<int> order(place.shape().size());
  std::iota(order.begin(), order.end(), 0);
  std::rotate(order.begin() + batch_axes, order.begin() + batch_axes + row_axes, order.end());
  const Place copy = in_c_order(builder, place.with(place.layout.transposed(order)));
  return copy.with(copy.layout.transposed(graph::inverse_order(order)));
}

// Returns nothing if the library refuses. Either way, `inputs` may have been replaced by copies
// that suit the library.
std::optional<Place> emit_library_call(Builder& builder, const graph::Node& node, Places& inputs,
                                       const Place* wanted) {
  const DotAxes axes(node);
  const auto operand = [&](Place& place, int row_axes, std::int64_t rows, std::int64_t columns) {
    if (!as_matrices(place, axes.batch, rows, columns))
      place = copy_as_matrices(builder, place, axes.batch_axes, row_axes);
    return as_matrices(place, axes.batch, rows, columns).value();
  };
  const bool adds = inputs.size() == 3;
  const auto given =
      wanted != nullptr ? as_matrices(*wanted, axes.batch, axes.m, axes.n) : std::nullopt;
  Place out = given && !(adds && given->is_transposed) ? *wanted : builder.allocate(node.spec);
  LibraryProduct p{inputs[0].dtype,
                   out.dtype,
                   axes.batch,
                   axes.m,
                   axes.n,
                   axes.k,
                   operand(inputs[0], axes.m_axes, axes.m, axes.k),
                   operand(inputs[1], axes.k_axes, axes.k, axes.n),
                   as_matrices(out, axes.batch, axes.m, axes.n).value()};
  if (adds) {
    inputs[2] = fit_to_add(builder, inputs[2], axes);
    p.addend = as_addend(inputs[2], axes);
  }
  const int first = p.c.is_transposed ? 1 : 0;
  if (p.c.is_transposed) {
    std::swap(p.a, p.b);
    std::swap(p.m, p.n);
    for (MatrixLayout* matrix : {&p.a, &p.b, &p.c}) matrix->is_transposed ^= true;
  }
  CallOfLibrary step{builder.traits().plan(p)};
  if (!step.call) return std::nullopt;
  step.operands = {builder.use(inputs[first]), builder.use(inputs[1 - first]),
                   builder.use(out, true)};
  if (adds) step.operands.push_back(builder.use(inputs[2]));
  builder.emit({std::move(step)},
               {message("product ", to_string(inputs[0]), " x ", to_string(inputs[1]),
                        adds ? " + " + to_string(inputs[2]) : "", " -> ", to_string(out)),
                axes.flops(), inputs[0].dtype});
  return out;
}

}  // namespace

std::int64_t alignment_of(const Place& place) {
  std::int64_t offsets = place.layout.offset;
  for (const Move& move : place.moves) offsets |= move.stride;
  const auto bytes = static_cast<std::uint64_t>(offsets * size_of(place.dtype) | kBufferAlignment);
  return std::int64_t{1} << std::countr_zero(bytes);
}

bool lies_by_columns(const graph::Layout& layout, int batch_axes, int row_axes) {
  for (int axis = batch_axes; axis < batch_axes + row_axes; ++axis) {
    if (layout.shape[axis] > 1 && layout.strides[axis] == 1) return true;
  }
  return false;
}

bool is_for_library(const graph::Node& dot, const Traits& traits) {
  const DotAxes axes(dot);
  const DType dtype = dot.inputs[0].dtype();
  // Copying a convolution's windows (im2col) pays only for 16-bit floats, which run on tensor
  // cores.
  const bool copies_windows = std::ranges::any_of(dot.inputs, graph::shows_windows);
  return std::ranges::count(traits.library_dtypes, dtype) > 0 &&
         (is_half(dtype) || !copies_windows) && axes.flops() >= traits.least_library_flops &&
         std::min({axes.m, axes.n, axes.k}) > 1 &&
         std::max({axes.batch, axes.m, axes.n, axes.k}) <= std::numeric_limits<int>::max();
}

Place emit_product(Builder& builder, const graph::Node& node, const Places& given,
                   const Place* wanted) {
  Places inputs = given;
  if (is_for_library(node, builder.traits())) {
    if (std::optional<Place> out = emit_library_call(builder, node, inputs, wanted)) return *out;
  }
  Place out = wanted != nullptr ? *wanted : builder.allocate(node.spec);
  Product product({inputs[0]}, {inputs[1]}, {out}, node.attributes.batch,
                  node.attributes.contracted);
  if (inputs.size() == 3) product.addend = inputs[2];
  emit_own_product(builder, std::move(product), "tiled_product");
  return out;
}

}  // namespace steppe::gpu
