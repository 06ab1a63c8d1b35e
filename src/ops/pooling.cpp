// The pooling of convolution.h.
#include <algorithm>
#include <numeric>

#include "graph/general_forms.h"
#include "graph/primitives/windows.h"
#include "ops/common.h"
#include "ops/spatial.h"
#include "steppe/convolution.h"
#include "steppe/indexing.h"
#include "steppe/manipulation.h"
#include "steppe/math.h"

namespace steppe::nn {

using namespace ops;

namespace {

graph::Sliding pool_windows(const Tensor& x, const Shape& pool_size, const PoolOptions& options) {
  const Shape size = per_spatial_axis("pool_size", pool_size, x);
  return {1, size, per_spatial_axis("strides", options.strides.value_or(size), x),
          Shape(size.size(), 1)};
}

// How many of each window's elements are not padding, in a shape that broadcasts to the windows.
Tensor real_counts(const Tensor& x, const graph::Sliding& sliding, Padding padding) {
  if (padding == Padding::Valid) {
    return prim::full({x.dtype(), {}}, static_cast<double>(element_count(sliding.lengths)));
  }
  const Shape one_channel = with_length(with_length(x.shape(), 0, 1), x.rank() - 1, 1);
  const Tensor is_real = padded(prim::full({x.dtype(), one_channel}, 1), sliding, padding);
  return prim::reduce(Op::Add, prim::windows(is_real, sliding),
                      axis_range(sliding.rank() + 1, 2 * sliding.rank() + 1));
}

// Lays `count` adaptive windows along an axis end to end, at the length of the longest. A shorter
// one repeats its last element or, to be averaged, is scaled up and ends in zeros.
Tensor with_even_windows(const Tensor& x, int axis, std::int64_t count, bool averages) {
  const std::int64_t length = x.shape()[axis];
  if (count == 1 || (length % count == 0 && !graph::wants_general_forms)) return x;
  const std::int64_t common = graph::wants_general_forms ? 1 : std::gcd(length, count);
  const std::int64_t longest = (length + count - common + count - 1) / count;
  const Tensor position = prim::iota(DType::Int64, count * longest);
  const Tensor window = floor_divide(position, longest);
  const Tensor first = floor_divide(window * length, count);
  const Tensor end = floor_divide((window + 1) * length + (count - 1), count);
  const Tensor index = first + position % longest;
  Tensor taken = take(x, minimum(index, end - 1), axis);
  if (!averages) return taken;
  const Tensor scale = static_cast<double>(longest) / prim::cast(end - first, x.dtype());
  return where(along_axis(less(index, end), axis, x.rank()),
               taken * along_axis(scale, axis, x.rank()), 0);
}

Tensor adaptive_pool(const Tensor& given, const Shape& output_size, DataFormat format,
                     bool averages) {
  Tensor x = widened(to_channels_last(given, format));
  const Shape counts = per_spatial_axis("output_size", output_size, x);
  // One axis at a time, which breaks ties as Keras on JAX does.
  for (int axis = 1; axis <= counts.size(); ++axis) {
    if (x.shape()[axis] == 0) {
      fail<ShapeError>("an input of shape ", given.shape(), " has no windows");
    }
    x = with_even_windows(x, axis, counts[axis - 1], averages);
    const Shape size =
        with_length(Shape(counts.size(), 1), axis - 1, x.shape()[axis] / counts[axis - 1]);
    x = averages ? average_pool(x, size) : max_pool(x, size);
  }
  return from_channels_last(prim::cast(x, float_dtype(given.dtype())), format);
}

}  // namespace

Tensor max_pool(const Tensor& x, const Shape& pool_size, const PoolOptions& options) {
  const OpName name("max_pool");
  const Tensor wide = widened(to_channels_last(x, options.data_format));
  const graph::Sliding sliding = pool_windows(wide, pool_size, options);
  const Tensor source = padded(wide, sliding, options.padding, -kInfinity);
  const Tensor pooled = prim::pick_at_max(source, source, sliding);
  return from_channels_last(prim::cast(pooled, float_dtype(x.dtype())), options.data_format);
}

Tensor average_pool(const Tensor& x, const Shape& pool_size, const PoolOptions& options) {
  const OpName name("average_pool");
  const Tensor wide = widened(to_channels_last(x, options.data_format));
  const graph::Sliding sliding = pool_windows(wide, pool_size, options);
  const Tensor source = padded(wide, sliding, options.padding);
  const bool is_one_window = !graph::wants_general_forms &&
                             lengths(source.shape(), 1, source.rank() - 1) == sliding.lengths;
  const Tensor counts = real_counts(wide, sliding, options.padding);
  const Tensor pooled = is_one_window
                            ? prim::reduce(Op::Add, source, axis_range(1, source.rank() - 1)) /
                                  prim::reshape(counts, {})
                            : weighted_window_sums(source, sliding, 1.0 / counts);
  return from_channels_last(prim::cast(pooled, float_dtype(x.dtype())), options.data_format);
}

Tensor adaptive_max_pool(const Tensor& x, const Shape& output_size, DataFormat data_format) {
  const OpName name("adaptive_max_pool");
  return adaptive_pool(x, output_size, data_format, /*averages=*/false);
}

Tensor adaptive_average_pool(const Tensor& x, const Shape& output_size, DataFormat data_format) {
  const OpName name("adaptive_average_pool");
  return adaptive_pool(x, output_size, data_format, /*averages=*/true);
}

}  // namespace steppe::nn
