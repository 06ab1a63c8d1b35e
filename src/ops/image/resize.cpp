// The resizing of image.h, one axis at a time.
#include <algorithm>
#include <cmath>
#include <numbers>

#include "graph/general_forms.h"
#include "ops/common.h"
#include "ops/image/batch.h"
#include "ops/spatial.h"
#include "steppe/image.h"
#include "steppe/indexing.h"
#include "steppe/linalg.h"
#include "steppe/manipulation.h"
#include "steppe/math.h"
#include "steppe/reduction.h"

namespace steppe::image {

using namespace ops;

namespace {

// A result either gathers its few sources, or weighs all of them in a product. These estimate what
// one gather costs, in multiply-adds of a product.
constexpr double kGatherCostPerElement = 8;
constexpr double kGatherCostPerRun = 800;
// Bounds the size of the graph.
constexpr double kMostGathers = 12;
// Weights that add up to less are taken to miss the input.
constexpr double kLeastTotalWeight = 1e-4;

// The distance from which a filter is 0.
int radius_of(Interpolation filter) {
  switch (filter) {
    case Interpolation::Cubic: return 2;
    case Interpolation::Lanczos3: return 3;
    case Interpolation::Lanczos5: return 5;
    default: return 1;
  }
}

Tensor filter_within_radius(Interpolation filter, const Tensor& distance) {
  if (filter == Interpolation::Linear) return 1 - distance;
  if (filter == Interpolation::Cubic) {
    // Keys's cubic with a = -1/2, in factors.
    const Tensor near = 1 + distance - 1.5 * square(distance);
    return (1 - distance) * where(less(distance, 1), near, 0.5 * square(2 - distance));
  }
  const Tensor angle = std::numbers::pi * maximum(distance, 1e-4);
  return radius_of(filter) * sin(angle) * sin(angle / radius_of(filter)) / square(angle);
}

// `take`, with all axes after `axis` merged into one, so that no schedule divides the work by
// colour channels.
Tensor take_runs(const Tensor& x, const Tensor& indices, int axis) {
  const Shape runs =
      joined(lengths(x.shape(), 0, axis + 1), {element_count(lengths(x.shape(), axis + 1))});
  return prim::reshape(take(prim::reshape(x, runs), indices, axis),
                       with_length(x.shape(), axis, indices.size()));
}

// How the results along one axis draw on its `length` sources.
struct Resampling {
  Interpolation filter;
  std::int64_t length;
  // (results, 1): where each lies among the sources.
  Tensor centres;
  // How many times wider the filter is made.
  Operand stretch;

  // For `sources` that broadcast to (results, n). A result's weights add up to 1, or are all 0.
  Tensor weights(const Tensor& sources) const {
    const Tensor distance = abs(centres - sources) / stretch;
    const Tensor counts =
        less(distance, radius_of(filter)) & greater_equal(sources, 0) & less(sources, length);
    const Tensor raw = where(counts, filter_within_radius(filter, distance), 0);
    const Tensor total = sum(raw, 1, true);
    const Tensor covered = greater(abs(total), kLeastTotalWeight) & greater_equal(centres, -0.5) &
                           less_equal(centres, static_cast<double>(length) - 0.5);
    return where(covered, raw / where(covered, total, 1), 0);
  }

  Tensor by_product(const Tensor& x, int axis) const {
    const Tensor matrix = astype(weights(prim::iota(centres.dtype(), length)), x.dtype());
    const Shape front = lengths(x.shape(), 0, axis);
    if (axis != kHeightAxis) return moveaxis(tensordot(x, matrix, {axis}, {1}), {-1}, {axis});
    // Whole rows are weighed where they lie, without a transposing copy.
    return prim::dot(prim::broadcast(matrix, joined(front, matrix.shape())), x, axis, 1);
  }

  Tensor by_gathers(const Tensor& x, int axis, double reach, std::int64_t taps) const {
    const Tensor sources = floor(centres - reach) + 1 + prim::iota(centres.dtype(), taps);
    const Tensors indices = unstack(clip(astype(sources, DType::Int32), 0, length - 1), 1);
    const Tensors shares = unstack(astype(weights(sources), x.dtype()), 1);
    Tensor total;
    for (std::int64_t i = 0; i < taps; ++i) {
      const Tensor term = take_runs(x, indices[i], axis) * along_axis(shares[i], axis, x.rank());
      total = total ? total + term : term;
    }
    return total;
  }

  Tensor apply(const Tensor& x, int axis) const {
    const double reach = radius_of(filter) * stretch.number().value_or(kInfinity);
    const double taps = std::ceil(2 * reach);
    const auto run = static_cast<double>(element_count(lengths(x.shape(), axis + 1)));
    const double cost = taps * (kGatherCostPerElement + kGatherCostPerRun / std::max(run, 1.0));
    const bool is_short = !graph::wants_general_forms && cost > static_cast<double>(length);
    if (taps > kMostGathers || is_short) return by_product(x, axis);
    return by_gathers(x, axis, reach, static_cast<std::int64_t>(taps));
  }
};

// `step` is the distance between results, in sources.
Tensor centres_of(std::int64_t count, DType dtype, const Operand& step, const Operand& shift) {
  return expand_dims((prim::iota(dtype, count) + 0.5 - shift) * step - 0.5, {1});
}

Tensor resized_along(const Tensor& x, int axis, std::int64_t count, const ResizeOptions& options) {
  const std::int64_t length = x.shape()[axis];
  if (length == count && !graph::wants_general_forms) return x;
  if (options.interpolation == Interpolation::Nearest) {
    const Tensor doubled_centres = 2 * prim::iota(DType::Int64, count) + 1;
    return take_runs(x, astype(floor_divide(doubled_centres * length, 2 * count), DType::Int32),
                     axis);
  }
  const double step = static_cast<double>(length) / static_cast<double>(count);
  const Resampling resampling{options.interpolation, length, centres_of(count, x.dtype(), step, 0),
                              options.antialias ? std::max(step, 1.0) : 1.0};
  return resampling.apply(x, axis);
}

// The middle of the images, or the images with a border, in about the proportions of `size`.
Tensor with_aspect_of(const Shape& size, const ImageBatch& batch, const ResizeOptions& options) {
  const Shape matching = {batch.width() * size[0] / size[1], batch.height() * size[1] / size[0]};
  Tensor x = batch.pixels();
  for (const int axis : {kHeightAxis, kWidthAxis}) {
    const std::int64_t wanted = std::max<std::int64_t>(matching[axis - 1], 1);
    const std::int64_t spare = x.shape()[axis] - wanted;
    if (options.aspect == Aspect::Crop && spare > 0) {
      x = prim::slice_axis(x, axis, spare / 2, wanted);
    } else if (options.aspect == Aspect::Pad && spare < 0) {
      PadWidths widths(x.rank(), {0, 0});
      widths[axis] = {-spare / 2, -spare / 2};
      x = pad(x, widths, PadMode::Constant, options.fill_value);
    }
  }
  return x;
}

}  // namespace

Tensor resize(const Tensor& images, const Shape& size, const ResizeOptions& options) {
  const OpName name("resize");
  const ImageBatch batch(images, options.data_format);
  if (size.size() != 2) fail<ValueError>("the size must be (height, width), not ", size);
  Tensor x = with_aspect_of(per_spatial_axis("size", size, batch.pixels()), batch, options);
  const bool picks = options.interpolation == Interpolation::Nearest;
  if (!picks) x = widened(x);
  // Pixels cost more to gather than rows, so the width changes while the rows are fewest.
  const bool height_first = graph::wants_general_forms || size[0] < x.shape()[kHeightAxis];
  for (const int axis :
       {height_first ? kHeightAxis : kWidthAxis, height_first ? kWidthAxis : kHeightAxis}) {
    x = resized_along(x, axis, size[axis - 1], options);
  }
  return batch.restored(picks ? x : astype(x, filtered_dtype(images.dtype())));
}

Tensor scale_and_translate(const Tensor& x, const Shape& shape, const Tensor& scale,
                           const Tensor& translation, const std::vector<int>& axes,
                           Interpolation interpolation, bool antialias) {
  const OpName name("scale_and_translate");
  if (interpolation == Interpolation::Nearest) fail<ValueError>("the method cannot be nearest");
  const std::vector<int> moving = Axes(axes).resolve(x.rank());
  const auto is_kept = [&](int axis) { return shape[axis] == x.shape()[axis]; };
  if (checked(shape).size() != x.rank() || x.size() == 0 ||
      !std::ranges::all_of(other_axes(moving, x.rank()), is_kept)) {
    fail<ShapeError>("shape ", x.shape(), " cannot become ", shape, " along the axes ", axes);
  }
  if (scale.shape() != Shape{std::ssize(axes)} || translation.shape() != scale.shape()) {
    fail<ShapeError>("the axes ", axes, " need a scale and a translation each, but those have ",
                     "shapes ", scale.shape(), " and ", translation.shape());
  }
  Tensor y = widened(x);
  const DType dtype = y.dtype();
  const Tensors steps = unstack(1 / astype(scale, dtype));
  const Tensors shifts = unstack(astype(translation, dtype));
  for (std::size_t i = 0; i < moving.size(); ++i) {
    const int axis = moving[i];
    const Resampling resampling{interpolation, y.shape()[axis],
                                centres_of(shape[axis], dtype, steps[i], shifts[i]),
                                antialias ? Operand(maximum(steps[i], 1)) : Operand(1.0)};
    y = resampling.apply(y, axis);
  }
  return astype(y, filtered_dtype(x.dtype()));
}

}  // namespace steppe::image
