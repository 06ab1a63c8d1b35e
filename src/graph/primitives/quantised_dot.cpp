#include "graph/primitives/quantised_dot.h"

#include <array>
#include <bit>

#include "graph/message.h"
#include "graph/prim.h"
#include "graph/primitives/dot.h"

namespace steppe::graph {
namespace {

Array dequantised(const Node& node, const Arrays& inputs) {
  using enum QuantisedDot::Operand;
  using enum QuantisedDot::Formula;
  const QuantisedDot::Format format = QuantisedDot::format_of(node.attributes);
  const Shape shape = QuantisedDot::shape_of_weights(node.attributes, inputs[kCodes].spec.shape);
  const Array codes = inputs[kCodes].converted_to(DType::Float32);
  const Array scales = inputs[kScales].converted_to(DType::Float32);
  const Array zeros = inputs[kZeros].converted_to(DType::Float32);
  const Array weights = Array::uninitialised({DType::Float32, shape});
  using Index = std::array<std::int64_t, 2>;
  const auto element = [](const Array& matrix, const Index& at) {
    return matrix.as<float>()[at[0] * matrix.spec.shape[1] + at[1]];
  };
  const auto code = [&](Index at) {
    if (format.packed_axis == QuantisedDot::kNotPacked) return element(codes, at);
    const bool is_high = (at[format.packed_axis] % 2 == 1) != format.high_nibble_first;
    at[format.packed_axis] /= 2;
    const int nibble = static_cast<int>(element(codes, at)) >> (is_high ? 4 : 0) & 15;
    return static_cast<float>((nibble ^ format.flip) - format.bias);
  };
  for (std::int64_t i = 0; i < element_count(shape); ++i) {
    Index at{i / shape[1], i % shape[1]};
    const float weight = code(at);
    std::int64_t& group = at[format.grouped_axis];
    group = inputs[kGroups].spec.shape.empty() ? 0 : inputs[kGroups].as<std::int64_t>()[group];
    const float zero = zeros.spec.shape.empty() ? 0 : element(zeros, at);
    const float scale = scales.spec.shape.empty() ? 1 : element(scales, at);
    weights.as<float>()[i] = format.formula == Multiplies ? (weight - zero) * scale
                             : format.formula == Divides  ? (weight - zero) / scale
                                                          : weight * scale + zero;
  }
  return weights.converted_to(format.rounded_to);
}

}  // namespace

QuantisedDot::Format QuantisedDot::format_of(const Attributes& attributes) {
  return std::bit_cast<Format>(attributes.bits);
}

Shape QuantisedDot::shape_of_weights(const Attributes& attributes, Shape codes) {
  if (const Format format = format_of(attributes); format.packed_axis != kNotPacked)
    codes[format.packed_axis] = 2 * codes[format.packed_axis] - (format.is_odd ? 1 : 0);
  return codes;
}

Tensor QuantisedDot::record(const Tensor& rows) const {
  const auto or_none = [](const Tensor& x) { return x ? x : prim::full({DType::Float32, {}}, 0); };
  return graph::record(Op::Dot, {rows, codes, or_none(scales), or_none(zeros), or_none(groups)},
                       {.contracted = 1, .bits = std::bit_cast<std::uint64_t>(format)});
}

TensorSpec quantised_dot_spec(const Node& node) {
  using enum QuantisedDot::Operand;
  const Tensor &rows = node.inputs[kRows], &groups = node.inputs[kGroups];
  if (rows.rank() == 0 || node.inputs[kCodes].rank() != 2)
    throw ShapeError("dot: quantised weights must be a matrix");
  const Shape weights =
      QuantisedDot::shape_of_weights(node.attributes, node.inputs[kCodes].shape());
  const int grouped = QuantisedDot::format_of(node.attributes).grouped_axis;
  const auto fits = [&](const Tensor& table) {
    return table.rank() == 0 ||
           (table.rank() == 2 && table.shape()[1 - grouped] == weights[1 - grouped]);
  };
  if (rows.shape().back() != weights[0] || !fits(node.inputs[kScales]) ||
      !fits(node.inputs[kZeros]) || (groups.rank() > 0 && groups.size() != weights[grouped])) {
    throw ShapeError(message("dot: operands do not fit quantised weights of shape ", weights));
  }
  TensorSpec spec{rows.dtype() == DType::Int8 ? DType::Int32 : DType::Float32, rows.shape()};
  spec.shape.back() = weights[1];
  return spec;
}

void quantised_dot_reference(const Node& node, const Arrays& inputs, const Array& out) {
  const DType dtype = out.spec.dtype;
  plain_dot(dtype, DotAxes(node), inputs[0].converted_to(dtype).data(),
            dequantised(node, inputs).converted_to(dtype).data(), nullptr, out.data());
}

std::vector<Split> quantised_dot_splits(const Node& node) {
  using enum QuantisedDot::Operand;
  const QuantisedDot::Format format = QuantisedDot::format_of(node.attributes);
  const int last = node.inputs[kRows].rank() - 1;
  std::vector<Split> splits;
  for (int i = 0; i < last; ++i) splits.push_back({{i, kWhole, kWhole, kWhole, kWhole}, {i}});
  for (const int axis : {1, 0}) {
    if (axis == format.packed_axis) continue;
    const bool is_grouped = axis == format.grouped_axis;
    const auto place = [&](int operand, bool is_cut, int along) {
      return is_cut && node.inputs[operand].rank() > 0 ? along : kWhole;
    };
    splits.push_back({{axis == 0 ? last : kWhole, axis, place(kScales, !is_grouped, axis),
                       place(kZeros, !is_grouped, axis), place(kGroups, is_grouped, 0)},
                      {axis == 0 ? kPartial : last}});
  }
  return splits;
}

}  // namespace steppe::graph
