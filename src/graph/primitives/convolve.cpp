#include "graph/primitives/convolve.h"

#include "graph/message.h"
#include "graph/primitive.h"
#include "graph/traverse.h"

namespace steppe::graph {
namespace {

using enum Convolution::Part;

TensorSpec convolve_spec(const Node& node) {
  const Convolution c = Convolution::of(node);
  const Shape &images = c.shape(kImages), &filters = c.shape(kFilters);
  const Shape& outputs = c.shape(kOutputs);
  const std::size_t rank = c.rank() + 2;
  if (images.size() != rank || filters.size() != rank || outputs.size() != rank ||
      images[0] != outputs[0] || filters[0] != outputs.back() || filters.back() == 0 ||
      c.groups() == 0 || images.back() % filters.back() != 0 || filters[0] % c.groups() != 0) {
    throw ShapeError(message("convolve: images ", images, " and filters ", filters,
                             " do not give outputs ", outputs));
  }
  return c.parts[c.made];
}

// Which position of the images an element of a window covers, or -1 in the padding.
std::int64_t covered_position(const Convolution& c, std::int64_t window, std::int64_t element) {
  std::int64_t position = 0, stride = 1;
  for (int axis = c.rank(); axis > 0; --axis) {
    const std::int64_t at = window % c.shape(kOutputs)[axis] * c.strides[axis - 1] +
                            element % c.shape(kFilters)[axis] * c.dilations[axis - 1] -
                            c.padding[axis - 1];
    if (at < 0 || at >= c.shape(kImages)[axis]) return -1;
    position += at * stride;
    stride *= c.shape(kImages)[axis];
    window /= c.shape(kOutputs)[axis];
    element /= c.shape(kFilters)[axis];
  }
  return position + window * stride;
}

void convolve_reference(const Node& node, const Arrays& inputs, const Array& out) {
  const Convolution c = Convolution::of(node);
  Arrays values;
  for (const Array& input : inputs) values.push_back(input.converted_to(DType::Float64));
  values.insert(values.begin() + c.made, Array::zeros({DType::Float64, out.spec.shape}));
  const std::int64_t filters = c.shape(kFilters)[0], channels = c.shape(kFilters).back();
  const std::int64_t elements = product_of(c.shape(kFilters), 1, c.rank() + 1);
  for (std::int64_t i = 0; i < element_count(c.shape(kOutputs)) * elements; ++i) {
    const std::int64_t output = i / elements, filter = output % filters;
    const std::int64_t position = covered_position(c, output / filters, i % elements);
    const std::int64_t group = position * c.groups() + filter / (filters / c.groups());
    for (std::int64_t channel = 0; position >= 0 && channel < channels; ++channel) {
      const std::array at{group * channels + channel,
                          (filter * elements + i % elements) * channels + channel, output};
      const auto value = [&](int part) -> double& { return values[part].as<double>()[at[part]]; };
      value(c.made) += value((c.made + 1) % 3) * value((c.made + 2) % 3);
    }
  }
  import_array({values[c.made].data(), DType::Float64, out.spec.shape}, out.spec.dtype, out.data());
}

}  // namespace

Convolution Convolution::of(const Node& node) {
  const Attributes& a = node.attributes;
  std::vector<TensorSpec> parts = specs_of(node.inputs);
  parts.insert(parts.begin() + a.index, {a.dtype, a.shape});
  return {static_cast<Part>(a.index),
          {parts[0], parts[1], parts[2]},
          a.sliding.strides,
          a.sliding.dilations,
          a.start};
}

Tensor Convolution::record(const Tensor& first, const Tensor& second) const {
  return graph::record(
      Op::Convolve, {first, second},
      {.dtype = parts[made].dtype,
       .shape = shape(made),
       .start = padding,
       .index = made,
       .sliding = {1, part_of(shape(kFilters), 1, rank() + 1), strides, dilations}});
}

std::int64_t Convolution::flops() const {
  return 2 * element_count(shape(kOutputs)) * product_of(shape(kFilters), 1, rank() + 2);
}

void define_convolve(PrimitiveTable& table) {
  // It has no gradient, as it is made after differentiation.
  table[Op::Convolve] = {.name = "convolve",
                         .spec = convolve_spec,
                         .reference = convolve_reference,
                         .cost = [](const Node& node) {
                           return Cost{.flops = static_cast<double>(Convolution::of(node).flops())};
                         }};
}

}  // namespace steppe::graph
