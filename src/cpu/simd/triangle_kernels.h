// The kernels of Cholesky factors and triangular solves in float64. They work on a panel of
// columns, whose rows are adjacent, a tile of its rows at a time.
#pragma once

#include <cstdint>

namespace steppe::cpu {

// The triangle comes packed: for each of its columns, the elements in the tile's rows.
struct TriangleTile {
  double* rows;
  std::int64_t vectors;
  // First, rows -= factors * known, where `known` is `depth` rows that are solved already.
  std::int64_t depth;
  const double* factors;
  const double* known;
  // Unless null, the diagonal block that the rows are then solved by, with its diagonal inverted.
  const double* square;
  bool is_upper;
};

struct TriangleKernels {
  // A panel's width is a multiple of both.
  int lanes, tile_rows, panel_columns;
  void (*solve)(const TriangleTile&);
  // Makes rows of the upper Cholesky factor of `count` rows whose diagonal starts at that column.
  // False if they are not positive definite.
  bool (*factor)(double* rows, std::int64_t count, std::int64_t column, std::int64_t vectors);
};

}  // namespace steppe::cpu
