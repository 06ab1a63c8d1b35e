#include "ops/spatial.h"

#include <algorithm>

#include "graph/primitives/windows.h"
#include "ops/common.h"
#include "steppe/manipulation.h"

namespace steppe::ops {
namespace {

// Keeps the products of lengths, strides and dilations within 64 bits.
constexpr std::int64_t kLargestOption = std::numeric_limits<std::int32_t>::max();

}  // namespace

Tensor to_channels_last(const Tensor& x, nn::DataFormat format) {
  if (x.rank() < 3 || x.rank() > 5) {
    fail<ShapeError>(
        "the input needs a batch axis, 1 to 3 spatial axes and channels, but has shape ",
        x.shape());
  }
  return format == nn::DataFormat::ChannelsFirst ? moveaxis(x, {1}, {-1}) : x;
}

Tensor from_channels_last(const Tensor& x, nn::DataFormat format) {
  return format == nn::DataFormat::ChannelsFirst ? moveaxis(x, {-1}, {1}) : x;
}

Shape per_spatial_axis(const char* role, const Shape& numbers, const Tensor& x,
                       std::int64_t least) {
  const int rank = x.rank() - 2;
  if (numbers.size() != 1 && numbers.size() != rank) {
    fail<ValueError>(role, " ", numbers, " must have one number, or one for each of ", rank,
                     " spatial axes");
  }
  for (const std::int64_t number : numbers) {
    if (number < least || number > kLargestOption) {
      fail<ValueError>(role, " ", numbers, " must be from ", least, " to ", kLargestOption);
    }
  }
  return numbers.size() == rank ? numbers : Shape(rank, numbers[0]);
}

Tensor padded(const Tensor& x, const graph::Sliding& sliding, nn::Padding padding, double value) {
  Shape start(x.rank(), 0);
  Shape shape = x.shape();
  PadWidths widths(x.rank(), {0, 0});
  for (int i = 0; i < sliding.rank(); ++i) {
    const int axis = sliding.axis + i;
    const std::int64_t length = x.shape()[axis];
    std::int64_t extra = 0;
    if (padding == nn::Padding::Causal) {
      extra = start[axis] = sliding.span(i) - 1;
    } else if (padding == nn::Padding::Same) {
      const std::int64_t last_start = (length - 1) / sliding.strides[i] * sliding.strides[i];
      extra = std::max<std::int64_t>(last_start + sliding.span(i) - length, 0);
      start[axis] = extra / 2;
    }
    shape[axis] += extra;
    widths[axis] = {start[axis], extra - start[axis]};
    if (length == 0 || sliding.span(i) > shape[axis]) {
      fail<ShapeError>("a window of shape ", sliding.lengths, " with dilation ", sliding.dilations,
                       " does not fit the input's spatial shape ",
                       lengths(x.shape(), 1, x.rank() - 1));
    }
  }
  if (value == 0 || shape == x.shape()) return prim::pad(x, start, Shape(x.rank(), 1), shape);
  return pad(x, widths, PadMode::Constant, value);
}

Tensor weighted_window_sums(const Tensor& x, const graph::Sliding& sliding, const Tensor& weights) {
  const Tensor windows = prim::windows(widened(x), sliding);
  const Tensor terms = prim::mul(windows, prim::broadcast(widened(weights), windows.shape()));
  const int first = sliding.axis + sliding.rank();
  return prim::cast(fold(Op::Add, terms, axis_range(first, first + sliding.rank()), false),
                    x.dtype());
}

}  // namespace steppe::ops
