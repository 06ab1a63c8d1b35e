// The convolution and pooling of steppe.nn.
#include "steppe/convolution.h"

#include <nanobind/stl/string.h>

#include "convert.h"
#include "module.h"

namespace steppe::python {
namespace {

nn::Padding padding_named(const std::string& op, const std::string& name) {
  if (name == "valid") return nn::Padding::Valid;
  if (name == "same") return nn::Padding::Same;
  if (name == "causal") return nn::Padding::Causal;
  throw ValueError(op + ": padding must be 'valid', 'same' or 'causal', not '" + name + "'");
}

nn::DataFormat data_format_named(const std::string& op, const std::string& name) {
  if (name == "channels_last") return nn::DataFormat::ChannelsLast;
  if (name == "channels_first") return nn::DataFormat::ChannelsFirst;
  throw ValueError(op + ": data_format must be 'channels_last' or 'channels_first', not '" + name +
                   "'");
}

nn::ConvOptions conv_options(const std::string& op, const Shape& strides,
                             const std::string& padding, const std::string& data_format,
                             const Shape& dilation_rate) {
  return {strides, padding_named(op, padding), data_format_named(op, data_format), dilation_rate};
}

}  // namespace

void bind_convolution(nb::module_& m) {
  using Name = const std::string&;
  const auto unit_strides = "strides"_a = 1;
  const auto valid = "padding"_a = "valid";
  const auto channels_last = "data_format"_a = "channels_last";
  const auto undilated = "dilation_rate"_a = 1;

  const auto def_conv = [&](const char* name, decltype(&nn::conv) op) {
    m.def(
        name,
        [name, op](const Tensor& x, const Tensor& kernel, const Shape& strides, Name padding,
                   Name format, const Shape& dilation) {
          return op(x, kernel, conv_options(name, strides, padding, format, dilation));
        },
        "x"_a, "kernel"_a, unit_strides, valid, channels_last, undilated);
  };
  def_conv("conv", nn::conv);
  def_conv("depthwise_conv", nn::depthwise_conv);
  m.def(
      "separable_conv",
      [](const Tensor& x, const Tensor& depthwise, const Tensor& pointwise, const Shape& strides,
         Name padding, Name format, const Shape& dilation) {
        return nn::separable_conv(
            x, depthwise, pointwise,
            conv_options("separable_conv", strides, padding, format, dilation));
      },
      "x"_a, "depthwise_kernel"_a, "pointwise_kernel"_a, unit_strides, valid, channels_last,
      undilated);
  m.def(
      "conv_transpose",
      [](const Tensor& x, const Tensor& kernel, const Shape& strides, Name padding,
         const std::optional<Shape>& output_padding, Name format, const Shape& dilation) {
        return nn::conv_transpose(
            x, kernel, conv_options("conv_transpose", strides, padding, format, dilation),
            output_padding);
      },
      "x"_a, "kernel"_a, unit_strides, valid, "output_padding"_a = nb::none(), channels_last,
      undilated);

  const auto def_pool = [&](const char* name, decltype(&nn::max_pool) op) {
    m.def(
        name,
        [name, op](const Tensor& x, const Shape& pool_size, const std::optional<Shape>& strides,
                   Name padding, Name format) {
          return op(x, pool_size,
                    {strides, padding_named(name, padding), data_format_named(name, format)});
        },
        "x"_a, "pool_size"_a, "strides"_a = nb::none(), valid, channels_last);
  };
  def_pool("max_pool", nn::max_pool);
  def_pool("average_pool", nn::average_pool);

  const auto def_adaptive = [&](const char* name, decltype(&nn::adaptive_max_pool) op) {
    m.def(
        name,
        [name, op](const Tensor& x, const Shape& output_size, Name format) {
          return op(x, output_size, data_format_named(name, format));
        },
        "x"_a, "output_size"_a, channels_last);
  };
  def_adaptive("adaptive_max_pool", nn::adaptive_max_pool);
  def_adaptive("adaptive_average_pool", nn::adaptive_average_pool);
}

}  // namespace steppe::python
