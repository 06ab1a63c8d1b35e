#include "mcmc/directions.h"

#include <algorithm>
#include <cmath>
#include <initializer_list>

#include "cpu/loops.h"
#include "graph/numerics/matrices.h"

namespace steppe::mcmc {
namespace {

namespace numerics = graph::numerics;

Rows transposed(const Rows& a) {
  Rows result(a.width, a.count());
  for (std::int64_t i = 0; i < a.count(); ++i) {
    for (std::int64_t j = 0; j < a.width; ++j) result[j][i] = a[i][j];
  }
  return result;
}

// a times the transpose of b.
Rows inner_products(const Rows& a, const Rows& b) {
  Rows result(a.count(), b.count());
  for (std::int64_t i = 0; i < a.count(); ++i) {
    cpu::kernels().sampling.project(a.width, b.count(), b[0], a[i], result[i]);
  }
  return result;
}

Rows gram(const Rows& a) { return inner_products(a, a); }

double length_of(const double* v, std::int64_t n) {
  double squares = 0;
  cpu::kernels().sampling.project(n, 1, v, v, &squares);
  return std::sqrt(squares);
}

// One step of Gram-Schmidt, with reorthogonalisation. Returns the length of the part of `row` that
// is orthogonal to the basis, or 0 if there is none.
double extend_basis(Rows& basis, const double* row) {
  constexpr double kDependent = 1e-8;
  const cpu::SamplingKernels& kernels = cpu::kernels().sampling;
  const std::int64_t n = basis.width;
  std::vector<double> v(row, row + n);
  std::vector<double> along(basis.count());
  for (int pass = 0; pass < 2; ++pass) {
    kernels.project(n, basis.count(), basis[0], v.data(), along.data());
    for (double& weight : along) weight = -weight;
    kernels.add_rows(n, basis.count(), basis[0], along.data(), v.data());
  }
  const double rest = length_of(v.data(), n);
  if (!(rest > kDependent * length_of(row, n))) return 0;
  for (const double element : v) basis.values.push_back(element / rest);
  return rest;
}

// Orthonormal rows that span those of `sets`.
Rows basis_of(std::initializer_list<const Rows*> sets) {
  const std::int64_t n = (*sets.begin())->width;
  Rows basis(0, n);
  basis.values.reserve(std::min(n, std::ssize(sets) * (*sets.begin())->count()) * n);
  for (const Rows* set : sets) {
    for (std::int64_t i = 0; i < set->count() && basis.count() < n; ++i)
      extend_basis(basis, (*set)[i]);
  }
  return basis;
}

// Estimates the variance along a typical direction. A few very wide or narrow directions distort
// the scale of every coordinate. They are absent from the part of a row that is orthogonal to the
// earlier rows, so that part is measured.
double ordinary_variance(const Rows& draws, const Rows& gradients) {
  constexpr std::int64_t kFewestRows = 8;
  constexpr std::int64_t kMostRows = 48;
  const std::int64_t count = std::min({draws.count() / 2, draws.width / 4, kMostRows});
  if (count < kFewestRows) return 1;
  const auto novelty = [count](const Rows& rows) {
    Rows basis(0, rows.width);
    double total = 0;
    for (std::int64_t i = 0; i < count; ++i) {
      const double length = extend_basis(basis, rows[i * rows.count() / count]);
      if (i >= count / 2) total += length;
    }
    return total;
  };
  const double variance = novelty(draws) / novelty(gradients);
  return std::isnormal(variance) ? variance : 1;
}

// weight * (the mean of the rows' outer products) + ridge * I, in the coordinates of `basis`.
Rows second_moments(const Rows& rows, const Rows& basis, double weight, double ridge) {
  Rows moments = gram(inner_products(basis, rows));
  for (double& value : moments.values) value *= weight / static_cast<double>(rows.count());
  for (std::int64_t i = 0; i < moments.width; ++i) moments[i][i] += ridge;
  return moments;
}

Rows decomposed(numerics::Kernel kernel, const Rows& square, std::int64_t result_rows) {
  Rows result(result_rows, square.width);
  kernel({.a = {square[0], square.width, square.width, square.width, 1}, .out = result[0]});
  return result;
}

// Each row holds an eigenvalue, and then its eigenvector. All are NaN if the decomposition fails.
Rows eigenpairs(const Rows& symmetric) {
  return transposed(decomposed(numerics::eigh, symmetric, symmetric.width + 1));
}

void keep_outstanding(const Rows& covariance, const Rows& basis, double cutoff, Metric& metric) {
  const Rows pairs = eigenpairs(covariance);
  for (std::int64_t i = 0; i < pairs.count(); ++i) {
    const double variance = pairs[i][0];
    if (!(variance > 0) || (variance < cutoff && variance > 1 / cutoff)) continue;
    metric.stretches.push_back(std::sqrt(variance));
    metric.directions.resize(metric.directions.size() + basis.width);
    cpu::kernels().sampling.add_rows(basis.width, basis.count(), basis[0], pairs[i] + 1,
                                     &*(metric.directions.end() - basis.width));
  }
}

// A Lanczos basis, which nearly spans the few directions along which the rows vary most.
Rows leading_directions(const Rows& rows, std::int64_t count) {
  const cpu::SamplingKernels& kernels = cpu::kernels().sampling;
  Rows basis(0, rows.width);
  std::vector<double> next(rows[0], rows[1]), along(rows.count());
  while (basis.count() < count && extend_basis(basis, next.data()) > 0) {
    kernels.project(rows.width, rows.count(), rows[0], basis[basis.count() - 1], along.data());
    std::ranges::fill(next, 0);
    kernels.add_rows(rows.width, rows.count(), rows[0], along.data(), next.data());
  }
  return basis;
}

// Fits the directions within the span of `basis`. `unit` is the variance along a typical direction.
void fit_within(const Rows& basis, const Rows& draws, const Rows& gradients, double unit,
                double cutoff, Metric& metric) {
  constexpr double kRidge = 1e-5;
  metric.directions = metric.stretches = {};
  if (basis.count() == 0) return;
  // With X = L L' for the draws and G for the gradients, L (L' G L)^(-1/2) L' solves S G S = X.
  const Rows lower =
      decomposed(numerics::cholesky, second_moments(draws, basis, 1 / unit, kRidge), basis.count());
  const Rows upper = transposed(lower);
  const Rows pairs = eigenpairs(
      inner_products(inner_products(upper, second_moments(gradients, basis, unit, kRidge)), upper));
  Rows roots(basis.count(), basis.count());
  for (std::int64_t i = 0; i < roots.count(); ++i) {
    const double factor = std::pow(std::max(pairs[i][0], kRidge * kRidge), -0.25);
    for (std::int64_t j = 0; j < roots.width; ++j) roots[i][j] = factor * pairs[i][1 + j];
  }
  keep_outstanding(gram(inner_products(lower, roots)), basis, cutoff, metric);
}

}  // namespace

// A full fit takes time cubic in the coordinates, which is often longer than the sampling. So a fit
// within the leading directions comes first, and is kept if it finds only a few mild stretches. The
// thresholds are estimates.
void fit_directions(const Rows& draws, const Rows& gradients, double cutoff, Metric& metric) {
  constexpr std::int64_t kLeading = 12, kFew = 6;
  constexpr double kMild = 3;
  const double unit = ordinary_variance(draws, gradients);
  for (double& scale : metric.scale) scale *= std::sqrt(unit);
  if (cutoff > 1 && std::min(draws.width, 2 * draws.count()) > 4 * kLeading) {
    const Rows wide = leading_directions(draws, kLeading);
    const Rows narrow = leading_directions(gradients, kLeading);
    fit_within(basis_of({&wide, &narrow}), draws, gradients, unit, cutoff, metric);
    const auto is_mild = [](double stretch) { return stretch < kMild && stretch > 1 / kMild; };
    if (std::ssize(metric.stretches) <= kFew && std::ranges::all_of(metric.stretches, is_mild))
      return;
  }
  fit_within(basis_of({&draws, &gradients}), draws, gradients, unit, cutoff, metric);
}

void fit_directions(const Rows& draws, double shrinkage, double cutoff, Metric& metric) {
  metric.directions = metric.stretches = {};
  const Rows basis = basis_of({&draws});
  if (basis.count() == 0) return;
  keep_outstanding(second_moments(draws, basis, 1 - shrinkage, shrinkage), basis, cutoff, metric);
}

}  // namespace steppe::mcmc
