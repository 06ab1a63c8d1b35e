// The warps of image.h. Each works out where its results come from, and samples there.
#include <cmath>
#include <numbers>

#include "ops/common.h"
#include "ops/image/batch.h"
#include "ops/image/sample.h"
#include "steppe/image.h"
#include "steppe/indexing.h"
#include "steppe/linalg.h"
#include "steppe/manipulation.h"
#include "steppe/math.h"
#include "steppe/random.h"
#include "steppe/reduction.h"

namespace steppe::image {

using namespace ops;

namespace {

// The rows or the columns of the pixels, in a shape that broadcasts to (batch, height, width).
Tensor pixel_positions(const ImageBatch& batch, int axis, DType dtype) {
  return along_axis(prim::iota(dtype, batch.pixels().shape()[axis]), axis, 3);
}

Tensor sampled_at(const ImageBatch& batch, const Tensor& rows, const Tensor& columns,
                  const Sampling& sampling) {
  const Shape shape = lengths(batch.pixels().shape(), 0, 3);
  return batch.restored(sample_grid(
      batch.pixels(), {broadcast_to(rows, shape), broadcast_to(columns, shape)}, sampling));
}

// The last two axes hold three vectors of 3 elements.
Tensor adjugate_of_columns(const Tensor& vectors) {
  const auto shifted = [&](std::int64_t vector, std::int64_t element) {
    return roll(vectors, {-vector, -element}, {{-2, -1}});
  };
  return shifted(1, 1) * shifted(2, 2) - shifted(1, 2) * shifted(2, 1);
}

// Four points in homogeneous coordinates. The last is a sum of the others with these `shares`, up
// to a factor that is common to all three.
struct Quadrilateral {
  explicit Quadrilateral(const Tensor& points) {
    PadWidths widths(points.rank(), {0, 0});
    widths.back().second = 1;
    // Products of four coordinates cancel too much for float32.
    const Tensor lifted = pad(astype(points, DType::Float64), widths, PadMode::Constant, 1);
    const Tensors parts = split_at(lifted, {3}, -2);
    basis = parts[0];
    adjugate = adjugate_of_columns(basis);
    shares = sum(adjugate * parts[1], -1, true);
  }

  Tensor basis;
  Tensor adjugate;
  Tensor shares;
};

// The matrix that blurs `length` elements by a Gaussian. It is a matrix and not a window, because
// sigma, and so the Gaussian's reach, may be known only at run time.
Tensor blur_matrix(std::int64_t length, const Tensor& sigma) {
  constexpr std::int64_t kSummedReach = 64;
  const Tensor reach = floor(3 * sigma);
  const auto bell = [&](const Tensor& offsets) {
    return where(less_equal(abs(offsets), reach), exp(-0.5 * square(offsets / sigma)), 0);
  };
  // The kernel's sum, including what lies beyond the edges. A wide one's is its integral.
  const Tensor summed = sum(bell(prim::iota(sigma.dtype(), 2 * kSummedReach + 1) - kSummedReach));
  const Tensor integral =
      std::sqrt(2 * std::numbers::pi) * sigma * erf((reach + 0.5) / (std::numbers::sqrt2 * sigma));
  const Tensor positions = prim::iota(sigma.dtype(), length);
  return bell(expand_dims(positions, {1}) - positions) /
         where(less_equal(reach, kSummedReach), summed, integral);
}

}  // namespace

Tensor map_coordinates(const Tensor& x, const Tensor& coordinates, const Sampling& sampling) {
  const OpName name("map_coordinates");
  if (x.rank() == 0 || x.size() == 0) {
    fail<ShapeError>("shape ", x.shape(), " has nothing to interpolate between");
  }
  if (coordinates.rank() < 2 || coordinates.shape()[0] != x.rank()) {
    fail<ShapeError>("shape ", x.shape(), " needs coordinates of shape (", x.rank(),
                     ", points...), not ", coordinates.shape());
  }
  const Tensors along_axes = unstack(expand_dims(widened(coordinates), {1}));
  return squeeze(sample_grid(expand_dims(x, {0, -1}), along_axes, sampling), {0, -1});
}

Tensor affine_transform(const Tensor& images, const Tensor& transform, const Sampling& sampling,
                        DataFormat data_format) {
  const OpName name("affine_transform");
  const ImageBatch batch(images, data_format);
  const Shape& shape = transform.shape();
  if (shape != Shape{8} && shape != Shape{1, 8} && shape != Shape{batch.count(), 8}) {
    fail<ShapeError>("images of shape ", images.shape(), " need one transform of 8 numbers, or ",
                     "one each, not the shape ", shape);
  }
  const Tensors t = unstack(prim::reshape(widened(transform), {transform.size() / 8, 1, 1, 8}), -1);
  const Tensor x = pixel_positions(batch, kWidthAxis, t[0].dtype());
  const Tensor y = pixel_positions(batch, kHeightAxis, t[0].dtype());
  const Tensor depth = t[6] * x + t[7] * y + 1;
  return sampled_at(batch, (t[3] * x + t[4] * y + t[5]) / depth,
                    (t[0] * x + t[1] * y + t[2]) / depth, sampling);
}

Tensor homography(const Tensor& start_points, const Tensor& end_points) {
  const OpName name("homography");
  const Shape& shape = start_points.shape();
  const int front = start_points.rank() - 2;
  if (front < 0 || lengths(shape, front) != Shape{4, 2} || end_points.shape() != shape) {
    fail<ShapeError>("the start and end points must share a shape (..., 4, 2), but have ", shape,
                     " and ", end_points.shape());
  }
  // A transform looks up the start from the end. It takes three end points to multiples of their
  // starts, and the fourth point decides which multiples.
  const Quadrilateral start(start_points);
  const Quadrilateral end(end_points);
  const Tensor matrix =
      matmul(swapaxes(start.basis * (start.shares / end.shares), -2, -1), end.adjugate);
  const Tensors parts =
      split_at(prim::reshape(matrix, joined(lengths(shape, 0, front), {9})), {8}, -1);
  return astype(parts[0] / parts[1],
                promote_types(result_type({start_points, end_points}), DType::Float32));
}

Tensor perspective_transform(const Tensor& images, const Tensor& start_points,
                             const Tensor& end_points, const Sampling& sampling,
                             DataFormat data_format) {
  const OpName name("perspective_transform");
  return affine_transform(images, homography(start_points, end_points), sampling, data_format);
}

Tensor elastic_transform(const Tensor& key, const Tensor& images, const Operand& alpha,
                         const Operand& sigma, const Sampling& sampling, DataFormat data_format) {
  const OpName name("elastic_transform");
  const ImageBatch batch(images, data_format);
  if (sigma.number().value_or(0) < 0) fail<ValueError>("sigma is negative: ", *sigma.number());
  const DType dtype = images.dtype() == DType::Float64 ? DType::Float64 : DType::Float32;
  const Tensor deviation = scalar_argument("sigma", sigma, dtype);
  const Tensor spread = maximum(deviation, 1e-3);
  const Tensor noise =
      random::normal(key, {batch.count(), 2, batch.height(), batch.width()}, 0, 1, dtype);
  const Tensor smooth = matmul(blur_matrix(batch.height(), spread),
                               matmul(noise, blur_matrix(batch.width(), spread)));
  const Tensors moves = unstack(smooth * (scalar_argument("alpha", alpha, dtype) * deviation), 1);
  return sampled_at(batch, pixel_positions(batch, kHeightAxis, dtype) + moves[0],
                    pixel_positions(batch, kWidthAxis, dtype) + moves[1], sampling);
}

}  // namespace steppe::image
