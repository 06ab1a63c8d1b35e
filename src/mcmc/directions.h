// Finding the directions in which a posterior is much wider or narrower than its scales say.
#pragma once

#include <cstdint>
#include <vector>

#include "mcmc/metric.h"

namespace steppe::mcmc {

// A matrix in C order.
struct Rows {
  Rows(std::int64_t count, std::int64_t width) : width(width), values(count * width) {}

  std::int64_t count() const { return std::ssize(values) / width; }
  double* operator[](std::int64_t row) { return values.data() + row * width; }
  const double* operator[](std::int64_t row) const { return values.data() + row * width; }

  std::int64_t width;
  std::vector<double> values;
};

// Both functions replace the metric's directions by those along which the variance differs from 1
// by more than the factor `cutoff`. The rows must be centred, and in the metric's scaled
// coordinates.

// Uses the covariance under which draws and gradients are closest to a standard normal's in Fisher
// divergence (Seyboldt, Carlson and Carpenter, arXiv 2603.18845). It is exact for a normal
// posterior once there are more draws than coordinates, however well the chain has mixed. The
// scales may change by a common factor.
void fit_directions(const Rows& draws, const Rows& gradients, double cutoff, Metric& metric);
// Uses the draws' correlations, shrunk towards the identity by the share `shrinkage`.
void fit_directions(const Rows& draws, double shrinkage, double cutoff, Metric& metric);

}  // namespace steppe::mcmc
