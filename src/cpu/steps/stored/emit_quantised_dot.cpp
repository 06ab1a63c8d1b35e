// Lays a QuantisedDot out as a stored product.
#include "cpu/loops.h"
#include "cpu/steps/kernel.h"
#include "cpu/steps/stored/stored_products.h"
#include "graph/message.h"
#include "graph/primitives/dot.h"

namespace steppe::cpu {

Place emit_quantised_dot(Builder& builder, const graph::Node& node,
                         const std::vector<Place>& inputs, const Sink* sink) {
  using graph::QuantisedDot;
  using enum QuantisedDot::Operand;
  // On Zen 5, the two steps drew level at about 20 rows.
  constexpr std::int64_t kMostStreamedRows = 20;
  const graph::DotAxes axes(node);
  const auto matrix = [&](const Place& place, std::int64_t columns) {
    const Shape shape{axes.m, columns};
    const auto layout = place.layout.reshaped(shape);
    if (layout) return place.with(*layout);
    const Place copy = copy_of(builder, place);
    return copy.with(copy.layout.reshaped(shape).value());
  };
  const auto unless_scalar = [&](int operand) {
    return inputs[operand].shape().empty() ? std::nullopt : std::optional(inputs[operand]);
  };
  Place result = dense_destination(builder, node.spec, sink);
  const StoredProduct product{matrix(inputs[kRows], axes.k),
                              {inputs[kCodes], unless_scalar(kScales), unless_scalar(kZeros),
                               unless_scalar(kGroups), QuantisedDot::format_of(node.attributes)},
                              std::nullopt,
                              matrix(result, axes.n)};
  const bool is_packed = product.b.format.packed_axis != QuantisedDot::kNotPacked;
  const std::string text = graph::message(
      "product ", to_string(product.a), " x ", to_string(product.b.codes), " of ",
      is_packed ? "int4" : graph::message(product.b.codes.dtype),
      product.b.scales ? graph::message(" scaled by b", product.b.scales->buffer) : "", " -> ",
      to_string(product.out));
  const std::int64_t most_rows =
      product.b.suits_nibble_tiles() ? kernels().most_rows_for_nibble_tiles : kMostStreamedRows;
  const bool streams = axes.m <= most_rows && axes.k <= kMostStreamedDepth;
  (streams ? emit_streamed_product : emit_converted_product)(builder, product, text);
  return result;
}

}  // namespace steppe::cpu
