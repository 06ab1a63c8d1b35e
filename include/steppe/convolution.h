// Convolution and pooling over 1 to 3 spatial axes, with Keras's layouts and padding rules.
//
// An input is (batch, spatial axes..., channels), or has its channels second. A list of numbers
// has one for each spatial axis, or one for all. Results are floats, summed in at least float32.
#pragma once

#include <cstdint>
#include <optional>

#include "steppe/tensor.h"

namespace steppe::nn {

enum class Padding : std::uint8_t {
  // Only windows that lie inside the input.
  Valid,
  // ceil(length / stride) windows. Where the padding is odd, the end gets more.
  Same,
  // Pads the start alone, so that no result depends on a later input.
  Causal,
};

enum class DataFormat : std::uint8_t { ChannelsLast, ChannelsFirst };

struct ConvOptions {
  Shape strides{1};
  Padding padding = Padding::Valid;
  DataFormat data_format = DataFormat::ChannelsLast;
  Shape dilation_rate{1};
};

// The kernel is (window..., channels / groups, filters), which gives the number of groups.
Tensor conv(const Tensor& x, const Tensor& kernel, const ConvOptions& options = {});
// The kernel is (window..., channels, multiplier).
Tensor depthwise_conv(const Tensor& x, const Tensor& kernel, const ConvOptions& options = {});
// A depthwise convolution, and then an ordinary one with strides of 1 and no padding.
Tensor separable_conv(const Tensor& x, const Tensor& depthwise_kernel,
                      const Tensor& pointwise_kernel, const ConvOptions& options = {});
// The transpose of conv. The kernel is (window..., filters, channels), and padding is not Causal.
// With a kernel that spans k elements, a length n becomes:
//          by default                     with output_padding p
//   Valid  (n - 1) * s + max(k, s)        (n - 1) * s + k + p
//   Same   n * s                          (n - 1) * s + k % 2 + p
Tensor conv_transpose(const Tensor& x, const Tensor& kernel, const ConvOptions& options = {},
                      const std::optional<Shape>& output_padding = {});

struct PoolOptions {
  // By default, the window's size.
  std::optional<Shape> strides;
  Padding padding = Padding::Valid;
  DataFormat data_format = DataFormat::ChannelsLast;
};

// NaN passes. The gradient goes to the first of a window's largest elements.
Tensor max_pool(const Tensor& x, const Shape& pool_size, const PoolOptions& options = {});
// Padding does not count towards an average.
Tensor average_pool(const Tensor& x, const Shape& pool_size, const PoolOptions& options = {});

// Of m windows over n elements, window i runs from floor(i * n / m) up to ceil((i + 1) * n / m).
Tensor adaptive_max_pool(const Tensor& x, const Shape& output_size,
                         DataFormat data_format = DataFormat::ChannelsLast);
Tensor adaptive_average_pool(const Tensor& x, const Shape& output_size,
                             DataFormat data_format = DataFormat::ChannelsLast);

}  // namespace steppe::nn
