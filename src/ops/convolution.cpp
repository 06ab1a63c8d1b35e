// The convolutions of convolution.h: products of a kernel with the view of an input's windows.
#include "steppe/convolution.h"

#include <algorithm>

#include "graph/primitives/windows.h"
#include "ops/common.h"
#include "ops/spatial.h"
#include "steppe/manipulation.h"

namespace steppe::nn {

using namespace ops;

namespace {

// Checked operands in their common float dtype, with the channels last.
struct Operands {
  Operands(const Tensor& given, const Tensor& weights, const ConvOptions& options) {
    const DType dtype = result_type({given, weights, 1.0});
    x = to_channels_last(prim::cast(given, dtype), options.data_format);
    kernel = prim::cast(weights, dtype);
    if (kernel.rank() != x.rank() || kernel.size() == 0) {
      fail<ShapeError>("an input of shape ", given.shape(), " needs a kernel with ", x.rank(),
                       " axes, none of them empty, not one of shape ", kernel.shape());
    }
    sliding = {1, lengths(kernel.shape(), 0, rank()),
               per_spatial_axis("strides", options.strides, x),
               per_spatial_axis("dilation_rate", options.dilation_rate, x)};
  }

  int rank() const { return x.rank() - 2; }
  std::int64_t channels() const { return x.shape().back(); }
  void check_channels(int kernel_axis) const {
    if (kernel.shape()[kernel_axis] != channels()) {
      fail<ShapeError>("the input has ", channels(), " channels, but a kernel of shape ",
                       kernel.shape(), " takes ", kernel.shape()[kernel_axis]);
    }
  }

  Tensor x;
  Tensor kernel;
  graph::Sliding sliding;
};

Tensor with_last_axis_cut(const Tensor& x, std::int64_t parts) {
  const Shape front = lengths(x.shape(), 0, x.rank() - 1);
  return prim::reshape(x, joined(front, {parts, x.shape().back() / parts}));
}

Tensor with_last_axes_joined(const Tensor& x) {
  const Shape front = lengths(x.shape(), 0, x.rank() - 2);
  return prim::reshape(x, joined(front, {x.shape().end()[-2] * x.shape().back()}));
}

Tensor convolve_all_channels(const Operands& in) {
  const Shape ones(in.rank(), 1);
  if (in.sliding.lengths == ones && in.sliding.strides == ones) {
    return prim::dot(in.x, prim::reshape(in.kernel, lengths(in.kernel.shape(), in.rank())), 0, 1);
  }
  return prim::dot(prim::windows(in.x, in.sliding), in.kernel, 0, in.rank() + 1);
}

// The groups are the batch of a product.
Tensor convolve_groups(const Operands& in, std::int64_t groups) {
  const Tensor windows = prim::windows(with_last_axis_cut(in.x, groups), in.sliding);
  const Tensor product =
      prim::dot(moveaxis(windows, {-2}, {0}),
                moveaxis(with_last_axis_cut(in.kernel, groups), {-2}, {0}), 1, in.rank() + 1);
  return with_last_axes_joined(moveaxis(product, {0}, {-2}));
}

// A depthwise convolution. One channel is too shallow for a product, so each filter gets a copy of
// its channel, and takes weighted sums of its windows.
Tensor convolve_each_channel(const Operands& in) {
  const std::int64_t filters = in.kernel.shape().back();
  Tensor x = in.x;
  if (filters > in.channels()) {
    const Shape repeated = joined(x.shape(), {filters / in.channels()});
    x = with_last_axes_joined(prim::broadcast(expand_dims(widened(x), {-1}), repeated));
  }
  const Tensor sums = weighted_window_sums(x, in.sliding, with_last_axes_joined(in.kernel));
  return prim::cast(sums, in.x.dtype());
}

// The part of the full transposed convolution that is kept along an axis. It may reach past the
// end.
struct Crop {
  std::int64_t start;
  std::int64_t length;
};

Crop crop_of(std::int64_t full, std::int64_t span, std::int64_t stride, Padding padding,
             std::optional<std::int64_t> extra) {
  if (padding == Padding::Valid) {
    return {0, full + extra.value_or(std::max<std::int64_t>(stride - span, 0))};
  }
  const std::int64_t removed = extra ? span - span % 2 - *extra : span - stride;
  return {std::max<std::int64_t>(removed, 0) / 2, full - removed};
}

}  // namespace

Tensor conv(const Tensor& x, const Tensor& kernel, const ConvOptions& options) {
  const OpName name("conv");
  Operands in(x, kernel, options);
  const std::int64_t per_group = kernel.shape()[in.rank()];
  const std::int64_t groups = in.channels() / per_group;
  if (groups == 0 || in.channels() % per_group != 0) {
    fail<ShapeError>("the input has ", in.channels(), " channels, but a kernel of shape ",
                     kernel.shape(), " takes groups of ", per_group);
  }
  if (kernel.shape().back() % groups != 0) {
    fail<ShapeError>("the ", kernel.shape().back(), " filters of a kernel of shape ",
                     kernel.shape(), " cannot be shared among ", groups, " groups");
  }
  in.x = padded(in.x, in.sliding, options.padding);
  const Tensor y = groups == 1      ? convolve_all_channels(in)
                   : per_group == 1 ? convolve_each_channel(in)
                                    : convolve_groups(in, groups);
  return from_channels_last(y, options.data_format);
}

Tensor depthwise_conv(const Tensor& x, const Tensor& kernel, const ConvOptions& options) {
  const OpName name("depthwise_conv");
  const Operands in(x, kernel, options);
  in.check_channels(in.rank());
  return conv(x, expand_dims(with_last_axes_joined(kernel), {-2}), options);
}

Tensor separable_conv(const Tensor& x, const Tensor& depthwise_kernel,
                      const Tensor& pointwise_kernel, const ConvOptions& options) {
  const OpName name("separable_conv");
  return conv(depthwise_conv(x, depthwise_kernel, options), pointwise_kernel,
              {.data_format = options.data_format, .dilation_rate = options.dilation_rate});
}

Tensor conv_transpose(const Tensor& x, const Tensor& kernel, const ConvOptions& options,
                      const std::optional<Shape>& output_padding) {
  const OpName name("conv_transpose");
  const Operands in(x, kernel, options);
  in.check_channels(in.rank() + 1);
  if (options.padding == Padding::Causal) fail<ValueError>("the padding cannot be causal");
  const Shape extra =
      output_padding ? per_spatial_axis("output_padding", *output_padding, in.x, 0) : Shape();

  Shape full = with_length(in.x.shape(), in.rank() + 1, kernel.shape()[in.rank()]);
  const Shape zeros(full.size(), 0);
  const Shape ones(full.size(), 1);
  Shape start = zeros;
  Shape kept = full;
  Shape result = full;
  for (int i = 0; i < in.rank(); ++i) {
    const int axis = i + 1;
    const std::int64_t stride = in.sliding.strides[i];
    full[axis] = (full[axis] - 1) * stride + in.sliding.span(i);
    const Crop crop = crop_of(full[axis], in.sliding.span(i), stride, options.padding,
                              extra.empty() ? std::nullopt : std::optional(extra[i]));
    if (in.x.shape()[axis] == 0 || crop.length <= 0) {
      fail<ShapeError>("an input of shape ", x.shape(), " and a kernel of shape ", kernel.shape(),
                       " leave no result");
    }
    start[axis] = crop.start;
    kept[axis] = std::min(crop.length, full[axis] - crop.start);
    result[axis] = crop.length;
  }
  const Tensor windows = prim::dot(in.x, moveaxis(in.kernel, {-1}, {0}), 0, 1);
  const Tensor y = prim::slice(prim::add_windows(windows, in.sliding, full), start, ones, kept);
  return from_channels_last(prim::pad(y, zeros, ones, result), options.data_format);
}

}  // namespace steppe::nn
