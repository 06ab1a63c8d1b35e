// The convolution, pooling and patches of steppe.nn.
#include "steppe/convolution.h"

#include <nanobind/stl/string.h>

#include "choices.h"
#include "convert.h"
#include "module.h"
#include "steppe/patches.h"

namespace steppe::python {
namespace {

nn::Padding padding_named(const std::string& op, const std::string& name) {
  using enum nn::Padding;
  return choice_named<nn::Padding>(op, "padding", name,
                                   {{"valid", Valid}, {"same", Same}, {"causal", Causal}});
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

void bind_patches(nb::module_& m) {
  const auto undilated = "dilation"_a = 1;
  const auto unpadded = "padding"_a = 0;
  const auto unit_stride = "stride"_a = 1;
  m.def(
      "unfold",
      [](const Tensor& x, const Shape& kernel_size, const Shape& dilation, const Shape& padding,
         const Shape& stride) {
        return nn::unfold(x, kernel_size, {dilation, padding, stride});
      },
      "x"_a, "kernel_size"_a, undilated, unpadded, unit_stride);
  m.def(
      "fold",
      [](const Tensor& x, const Shape& output_size, const Shape& kernel_size, const Shape& dilation,
         const Shape& padding, const Shape& stride) {
        return nn::fold(x, output_size, kernel_size, {dilation, padding, stride});
      },
      "x"_a, "output_size"_a, "kernel_size"_a, undilated, unpadded, unit_stride);

  const auto def_blocks = [&](const char* name, decltype(&nn::space_to_depth) op) {
    m.def(
        name,
        [name, op](const Tensor& x, std::int64_t block_size, const std::string& format) {
          return op(x, block_size, data_format_named(name, format));
        },
        "x"_a, "block_size"_a, "data_format"_a = "channels_last");
  };
  def_blocks("space_to_depth", nn::space_to_depth);
  def_blocks("depth_to_space", nn::depth_to_space);
}

}  // namespace steppe::python
