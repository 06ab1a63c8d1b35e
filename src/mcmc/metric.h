// The linear map from coordinates in which the posterior is about a standard normal to the model's.
#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

#include "cpu/simd/sampling_kernels.h"

namespace steppe::mcmc {

// It stretches along some orthonormal directions, and then scales each coordinate. A diagonal
// metric has no directions, and a dense one as many as there are coordinates.
struct Metric {
  std::vector<double> scale;
  // A matrix with one row for each of the stretches.
  std::vector<double> directions;
  std::vector<double> stretches;

  bool operator==(const Metric&) const = default;
  bool is_diagonal() const { return stretches.empty(); }

  // Stretches `v` in place. It takes a few directions at a time, so that they are still in the
  // cache for their second use.
  void stretch(const cpu::SamplingKernels& kernels, double* v) const {
    constexpr std::int64_t kGroup = 8;
    const std::int64_t n = std::ssize(scale);
    for (std::int64_t first = 0; first < std::ssize(stretches); first += kGroup) {
      const std::int64_t count = std::min(kGroup, std::ssize(stretches) - first);
      double along[kGroup];
      kernels.project(n, count, &directions[first * n], v, along);
      for (std::int64_t i = 0; i < count; ++i) along[i] *= stretches[first + i] - 1;
      kernels.add_rows(n, count, &directions[first * n], along, v);
    }
  }
};

}  // namespace steppe::mcmc
