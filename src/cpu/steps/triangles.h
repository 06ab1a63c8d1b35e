// The Cholesky factor of a large matrix, and a triangular solve with many right-hand sides. Both
// pack the triangle, and process the other matrix one panel of columns at a time.
#pragma once

#include "cpu/simd/kernels.h"
#include "cpu/simd/triangle_kernels.h"
#include "runtime/thread_pool.h"

namespace steppe::cpu {

class Triangles {
 public:
  // For matrices of this many rows, on the instruction set in use.
  explicit Triangles(std::int64_t rows);

  std::int64_t scratch_bytes() const;
  std::int64_t panel_columns() const { return width_; }

  // Results are in C order, and as graph/primitives/matrices.h defines them.
  void cholesky(const MatrixView& a, double* out, double* scratch) const;
  // Solves only for `columns` of `b`.
  void solve(const MatrixView& a, bool is_upper, const MatrixView& b, runtime::Range columns,
             double* out, double* scratch) const;

 private:
  std::int64_t packed_elements() const { return height_ * height_ * tiles_ * (tiles_ + 1) / 2; }
  std::int64_t vectors_for(std::int64_t columns) const;
  void copy(const MatrixView& from, double* to, std::int64_t stride) const;
  void load_panel(const MatrixView& from, double* panel) const;
  void invert_diagonal(double* square, std::int64_t rows) const;
  bool factor_panel(std::int64_t first, std::int64_t columns, double* packed, double* panel) const;

  const TriangleKernels* kernels_;
  const ProductKernels* products_;
  graph::TileLoop copy_;
  // The rows of the matrix, the rows of a tile, the columns of a panel, and the tiles in a panel.
  std::int64_t rows_, height_, width_, tiles_;
};

}  // namespace steppe::cpu
