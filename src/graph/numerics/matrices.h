// The kernels that work on one matrix at a time. Elements are float64.
#pragma once

#include <cstdint>

namespace steppe::graph::numerics {

// Strides count elements, and may have any sign.
struct Matrix {
  const void* data = nullptr;
  std::int64_t rows = 0;
  std::int64_t columns = 0;
  std::int64_t row_stride = 0;
  std::int64_t column_stride = 0;

  double at(std::int64_t row, std::int64_t column) const {
    return static_cast<const double*>(data)[row * row_stride + column * column_stride];
  }
};

struct Task {
  Matrix a;
  Matrix b;
  // In C order, of the shape that graph/primitives/matrices.h gives.
  void* out = nullptr;
  // Only the solvers use it. It holds as many elements as `a` and `b` have together.
  double* scratch = nullptr;
};

using Kernel = void (*)(const Task&);

// These allocate nothing, except for Eigen's packed panels of large matrices.
void cholesky(const Task& task);
void solve_lower(const Task& task);
void solve_upper(const Task& task);
void solve(const Task& task);
void lu(const Task& task);

void eigh(const Task& task);
void eig(const Task& task);
void svd(const Task& task);

}  // namespace steppe::graph::numerics
