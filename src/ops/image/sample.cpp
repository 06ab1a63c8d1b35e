// Whole positions are worked on as floats, whose division is vectorised.
#include "ops/image/sample.h"

#include "ops/common.h"
#include "ops/image/batch.h"
#include "steppe/manipulation.h"
#include "steppe/math.h"
#include "steppe/tape.h"

namespace steppe::ops {
namespace {

using image::FillMode;
using image::Interpolation;

constexpr std::int64_t kManyChannels = 8;

Tensor rounded_away_from_zero(const Tensor& x) {
  const Tensor below = floor(x);
  const Tensor rest = x - below;
  return where(greater(rest, 0.5) | (equal(rest, 0.5) & greater(x, 0)), below + 1, below);
}

// The position within [0, length) whose value a whole `position` has, for the periodic modes.
Tensor folded_in(const Tensor& position, std::int64_t length, FillMode mode) {
  if (mode == FillMode::Constant || mode == FillMode::Nearest || length == 1) return position;
  const std::int64_t period = mode == FillMode::Wrap     ? length
                              : mode == FillMode::Mirror ? 2 * length - 2
                                                         : 2 * length;
  Tensor phase = position - period * floor(position / period);
  if (mode == FillMode::Wrap) return phase;
  return minimum(phase, (mode == FillMode::Mirror ? period : period - 1) - phase);
}

// One of the grid points that a result draws on, as far as some axes decide it.
struct Corner {
  // In C order.
  Tensor offset;
  // Empty for 1.
  Tensor weight;
  // Empty unless there is a constant beyond the edges.
  Tensor inside;
};

std::vector<Corner> corners_along(const Tensor& coordinate, std::int64_t length, DType index_dtype,
                                  const image::Sampling& sampling) {
  const auto corner = [&](const Tensor& position, const Tensor& weight) {
    const Tensor index = astype(folded_in(position, length, sampling.fill_mode), index_dtype);
    const bool fills = sampling.fill_mode == FillMode::Constant;
    // Clipping also keeps a NaN or a huge coordinate within the grid.
    return Corner{clip(index, 0, length - 1), weight,
                  fills ? greater_equal(position, 0) & less(position, length) : Tensor()};
  };
  if (sampling.interpolation == Interpolation::Nearest) {
    return {corner(rounded_away_from_zero(stop_gradient(coordinate)), {})};
  }
  const Tensor below = floor(stop_gradient(coordinate));
  const Tensor rest = coordinate - below;
  return {corner(below, 1 - rest), corner(below + 1, rest)};
}

// Every pair of one of `outer` and one of `inner`, which lie along a further axis of `length`.
std::vector<Corner> crossed(const std::vector<Corner>& outer, const std::vector<Corner>& inner,
                            std::int64_t length) {
  if (outer.empty()) return inner;
  std::vector<Corner> corners;
  for (const Corner& a : outer) {
    for (const Corner& b : inner) {
      corners.push_back({a.offset * length + b.offset, a.weight ? a.weight * b.weight : Tensor(),
                         a.inside ? a.inside & b.inside : Tensor()});
    }
  }
  return corners;
}

}  // namespace

Tensor sample_grid(const Tensor& grid, const Tensors& coordinates,
                   const image::Sampling& sampling) {
  const bool blends = sampling.interpolation == Interpolation::Linear;
  if (!blends && sampling.interpolation != Interpolation::Nearest) {
    fail<ValueError>("the interpolation must be nearest or linear");
  }
  const Shape extent = lengths(grid.shape(), 1, grid.rank() - 1);
  const std::int64_t points = element_count(extent);
  const DType index_dtype = std::in_range<std::int32_t>(points) ? DType::Int32 : DType::Int64;
  std::vector<Corner> corners;
  for (std::size_t i = 0; i < extent.size(); ++i) {
    corners = crossed(corners, corners_along(coordinates[i], extent[i], index_dtype, sampling),
                      extent[i]);
  }

  const std::int64_t batch = grid.shape().front();
  const std::int64_t channels = grid.shape().back();
  Tensor table = prim::reshape(grid, {batch, points, channels});
  const Tensor fill = scalar_argument("fill_value", sampling.fill_value, grid.dtype());
  if (sampling.fill_mode == FillMode::Constant) {
    // All that lies outside reads this one more point.
    table = prim::concat({table, prim::broadcast(fill, {batch, 1, channels})}, 1);
  }
  if (blends) table = widened(table);
  // A few channels would leave vectors nearly empty, so the points are put last to be blended.
  const int channel_axis = blends && channels < kManyChannels ? 1 : -1;
  Tensor total;
  for (const Corner& corner : corners) {
    const Tensor offset =
        corner.inside ? where(corner.inside, corner.offset, points) : corner.offset;
    Tensor term = moveaxis(prim::gather(table, offset, indexing(1, false)), {-1}, {channel_axis});
    if (blends) term = term * expand_dims(astype(corner.weight, table.dtype()), {channel_axis});
    total = total ? total + term : term;
  }
  total = moveaxis(total, {channel_axis}, {-1});
  return astype(blends && !is_float(grid.dtype()) ? rounded_away_from_zero(total) : total,
                grid.dtype());
}

}  // namespace steppe::ops
