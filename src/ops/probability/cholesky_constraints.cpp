// The constraints of constraints.h on matrices. Free values fill a lower triangle row by row.
#include <cmath>
#include <numbers>

#include "ops/probability/terms.h"
#include "steppe/constraints.h"
#include "steppe/creation.h"
#include "steppe/indexing.h"
#include "steppe/manipulation.h"
#include "steppe/math.h"
#include "steppe/reduction.h"

namespace steppe::mcmc {

using namespace ops;

namespace {

// The elements of a square matrix that lie `gap` or more below its diagonal.
class Triangle {
 public:
  Triangle(std::int64_t size, int gap) : size_(size) {
    for (std::int64_t row = 0; row < size; ++row) {
      for (std::int64_t column = 0; column + gap <= row; ++column) {
        places_.push_back(row * size + column);
      }
    }
  }

  static Triangle holding(const Tensor& free, int gap) {
    if (free.rank() == 0) fail<ShapeError>("the free values must be vectors, not a scalar");
    const std::int64_t count = free.shape().back();
    const auto side = static_cast<std::int64_t>(std::sqrt(2.0 * static_cast<double>(count)));
    if (side * (side + 1) != 2 * count) {
      fail<ShapeError>(count, " free values do not fill a triangle");
    }
    return {side + gap, gap};
  }

  std::int64_t size() const { return size_; }

  Tensor read(const Tensor& matrices) const {
    const Shape flat = joined(lengths(matrices.shape(), 0, matrices.rank() - 2), {size_ * size_});
    return take(prim::reshape(matrices, flat), Tensor::from_vector(places_, {count()}), -1);
  }

  // With zeros elsewhere.
  Tensor fill(const Tensor& values) const {
    std::vector<std::int64_t> sources(size_ * size_, count());
    for (std::int64_t i = 0; i < count(); ++i) sources[places_[i]] = i;
    const int last = values.rank() - 1;
    const Tensor zero = prim::full({values.dtype(), with_length(values.shape(), last, 1)}, 0);
    return take(prim::concat({values, zero}, last), Tensor::from_vector(sources, {size_, size_}),
                -1);
  }

  // How far below the diagonal each element lies.
  Tensor depths(DType dtype) const {
    std::vector<std::int64_t> depths;
    for (const std::int64_t place : places_) depths.push_back(place / size_ - place % size_);
    return astype(Tensor::from_vector(depths, {count()}), dtype);
  }

 private:
  std::int64_t count() const { return std::ssize(places_); }

  std::int64_t size_;
  std::vector<std::int64_t> places_;
};

// For each matrix, on a last axis of length 1.
Tensor is_not_factor(const Tensor& x) {
  const Tensor faulty = any(not_equal(triu(x, 1), 0), -1) | less_equal(diagonal(x, 0, -2, -1), 0);
  return any(faulty, -1, true);
}

// Each element takes the share tanh(free) of the length that its row has left.
std::pair<Tensor, Tensor> correlation_factor(const Tensor& free) {
  const Triangle triangle = Triangle::holding(free, 1);
  // log(1 / cosh(free)): what an element leaves of that length.
  const Tensor falling = where(greater(free, 0), -free, free);
  const Tensor log_kept = falling + std::numbers::ln2 - log1p(exp(2 * falling));
  const Tensor steps = triangle.fill(log_kept);
  const Tensor shares = triangle.fill(tanh(free)) + eye(triangle.size(), {}, 0, free.dtype());
  return {shares * exp(cumsum(steps, -1) - steps), log_kept * (triangle.depths(free.dtype()) + 1)};
}

Tensor correlation_free_values(const Tensor& x) {
  const Triangle triangle(matrix_size(x, "the parameter"), 1);
  // Summing from the diagonal backwards loses nothing where little length is left.
  const Tensor left = flip(cumsum(flip(square(x), -1), -1), -1);
  const Tensor after = triangle.read(roll(left, {-1}, std::vector{-1}));
  const Tensor unscaled = any(beyond_rounding(sum(square(x), -1) - 1, x.dtype()), -1, true);
  return where(is_not_factor(x) | unscaled, kNotANumber, arcsinh(triangle.read(x) / sqrt(after)));
}

std::pair<Tensor, Tensor> covariance_factor(const Tensor& free) {
  const Triangle triangle = Triangle::holding(free, 0);
  const Tensor on_diagonal = equal(triangle.depths(DType::Int64), 0);
  const Tensor logs = where(on_diagonal, free, 0);
  return {triangle.fill(where(on_diagonal, exp(logs), free)), logs};
}

Tensor covariance_free_values(const Tensor& x) {
  const Triangle triangle(matrix_size(x, "the parameter"), 0);
  const Tensor on_diagonal = equal(triangle.depths(DType::Int64), 0);
  const Tensor values = triangle.read(x);
  return where(is_not_factor(x), kNotANumber,
               where(on_diagonal, log(where(on_diagonal, values, 1)), values));
}

}  // namespace

Constraint correlation_cholesky() {
  return {"correlation_cholesky", correlation_factor, correlation_free_values};
}

Constraint covariance_cholesky() {
  return {"covariance_cholesky", covariance_factor, covariance_free_values};
}

}  // namespace steppe::mcmc
