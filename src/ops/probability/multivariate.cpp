// The densities of distributions.h on vectors and matrices.
#include "ops/probability/terms.h"
#include "steppe/creation.h"
#include "steppe/distributions.h"
#include "steppe/linalg.h"
#include "steppe/manipulation.h"
#include "steppe/math.h"
#include "steppe/reduction.h"
#include "steppe/special.h"

namespace steppe::mcmc::logp {

using namespace ops;

namespace {

Tensor main_diagonal(const Tensor& matrices) { return diagonal(matrices, 0, -2, -1); }

// x - loc, which must fit the matrices.
Tensor deviations(const Tensor& x, const Operand& loc, const Tensor& matrices, const char* what) {
  if (vector_length(x, "x") != matrix_size(matrices, what)) {
    fail<ShapeError>("x of shape ", x.shape(), " does not fit ", what, " of shape ",
                     matrices.shape());
  }
  return x - loc.as(x.dtype());
}

// `whitened` has independent standard normal elements along its last axis.
Tensor gaussian(const Tensor& whitened, const Tensor& log_volume) {
  const auto size = static_cast<double>(whitened.shape().back());
  return -0.5 * sum(square(whitened), -1) - (log_volume + size * kHalfLogTwoPi);
}

// The logarithm of the integral of det(R)^(concentration - 1) over the correlation matrices R.
Tensor log_lkj_volume(const Tensor& concentration, std::int64_t size) {
  const auto others = static_cast<double>(size - 1);
  const Tensor steps = 0.5 * prim::iota(concentration.dtype(), size - 1);
  const Tensor volume = sum(lgamma(expand_dims(concentration, {-1}) + steps), -1) -
                        others * lgamma(concentration + 0.5 * others) +
                        0.25 * others * (others + 1) * kLogPi;
  return only_if(greater(concentration, 0), volume);
}

}  // namespace

Tensor multivariate_normal(const Tensor& x, const Operand& loc, const Tensor& covariance) {
  const OpName name("multivariate_normal");
  const DType dtype = density_dtype({x, loc, covariance});
  const Tensor centred = deviations(astype(x, dtype), loc, covariance, "covariance");
  return multivariate_normal_cholesky(centred, 0, linalg::cholesky(astype(covariance, dtype)));
}

Tensor multivariate_normal_cholesky(const Tensor& x, const Operand& loc, const Tensor& scale_tril) {
  const OpName name("multivariate_normal");
  const Tensor factor = astype(scale_tril, density_dtype({x, loc, scale_tril}));
  const Tensor centred = deviations(astype(x, factor.dtype()), loc, factor, "scale_tril");
  const Tensor whitened = linalg::solve_triangular(factor, expand_dims(centred, {-1}), true);
  return gaussian(squeeze(whitened, -1), sum(log(main_diagonal(factor)), -1));
}

Tensor multivariate_normal_precision(const Tensor& x, const Operand& loc, const Tensor& precision) {
  const OpName name("multivariate_normal");
  const DType dtype = density_dtype({x, loc, precision});
  const Tensor centred = deviations(astype(x, dtype), loc, precision, "precision");
  const Tensor factor = linalg::cholesky(astype(precision, dtype));
  const Tensor whitened = matmul(expand_dims(centred, {-2}), factor);
  return gaussian(squeeze(whitened, -2), -sum(log(main_diagonal(factor)), -1));
}

Tensor dirichlet(const Tensor& x, const Operand& concentration) {
  const OpName name("dirichlet");
  const auto [shares, given] = density_operands(x, concentration);
  const Tensor weights =
      prim::broadcast(given, broadcast_shapes(given.shape(), {vector_length(x, "x")}));
  const Tensor normaliser =
      only_if(greater(min(weights, -1), 0), lgamma(sum(weights, -1)) - sum(lgamma(weights), -1));
  const Tensor kernel = sum(log_power(shares, weights - 1, less_equal(shares, 0)), -1);
  const Tensor outside = less(min(shares, -1), 0) | beyond_rounding(sum(shares, -1) - 1, x.dtype());
  return where(outside, -kInfinity, kernel + normaliser);
}

Tensor lkj(const Tensor& x, const Operand& concentration) {
  const OpName name("lkj");
  const std::int64_t size = matrix_size(x, "x");
  const auto [matrices, shape] = density_operands(x, concentration);
  // A matrix that is not positive definite has a factor of NaN.
  const Tensor pivots = main_diagonal(linalg::cholesky(matrices));
  const Tensor failed = isnan(pivots);
  const Tensor asymmetry = max(abs(matrices - swapaxes(matrices, -1, -2)), -1);
  const Tensor misses = maximum(asymmetry, abs(main_diagonal(matrices) - 1));
  const Tensor log_det = 2 * sum(log(where(failed, 1, pivots)), -1);
  return where(any(failed | beyond_rounding(misses, x.dtype()), -1), -kInfinity,
               (shape - 1) * log_det - log_lkj_volume(shape, size));
}

Tensor lkj_cholesky(const Tensor& x, const Operand& concentration) {
  const OpName name("lkj_cholesky");
  const std::int64_t size = matrix_size(x, "x");
  const auto [factor, shape] = density_operands(x, concentration);
  const Tensor pivots = main_diagonal(factor);
  const Tensor faulty =
      less_equal(pivots, 0) | beyond_rounding(sum(square(tril(factor)), -1) - 1, x.dtype());
  // det(R)^(concentration - 1), times the Jacobian of R = L L'.
  const Tensor powers = 2 * expand_dims(shape, {-1}) + (size - 3 - prim::iota(shape.dtype(), size));
  const Tensor kernel = sum(powers * log(where(faulty, 1, pivots)), -1);
  return where(any(faulty, -1), -kInfinity, kernel - log_lkj_volume(shape, size));
}

}  // namespace steppe::mcmc::logp
