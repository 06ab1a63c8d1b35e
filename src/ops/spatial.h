// What convolution and pooling share. They work on (batch, spatial axes..., channels).
#pragma once

#include <cstdint>

#include "graph/node.h"
#include "steppe/convolution.h"

namespace steppe::ops {

// Throws ShapeError unless `x` has 1 to 3 spatial axes.
Tensor to_channels_last(const Tensor& x, nn::DataFormat format);
Tensor from_channels_last(const Tensor& x, nn::DataFormat format);

// One number for each spatial axis of `x`. Throws ValueError, naming the argument as `role`.
Shape per_spatial_axis(const char* role, const Shape& numbers, const Tensor& x,
                       std::int64_t least = 1);

// `x` with `value` around it, as `padding` says. Throws ShapeError if no window fits.
Tensor padded(const Tensor& x, const graph::Sliding& sliding, nn::Padding padding,
              double value = 0);

// The sum over each window of its elements times `weights`, which broadcast to the windows.
Tensor weighted_window_sums(const Tensor& x, const graph::Sliding& sliding, const Tensor& weights);

}  // namespace steppe::ops
