// The kernels that triangle_kernels.h declares.
#include "cpu/simd/families.h"
#include "cpu/simd/triangle_kernels.h"
#include "cpu/simd/vector.h"

namespace steppe::cpu {
namespace {

constexpr int kStep = kLanes<double>;
constexpr int kRows = kStep == 8 ? 8 : 4;
constexpr int kMostVectors = kStep >= 4 ? 3 : kRegisters / 8;
constexpr int kWidth = kMostVectors * kStep;
static_assert(kWidth % kRows == 0);

template <int kVectors, bool kUpper>
STEPPE_INLINE void substitute(Vec<double> (&x)[kRows][kVectors], const double* square) {
#pragma GCC unroll 8
  for (int done = 0; done < kRows; ++done) {
    const int j = kUpper ? kRows - 1 - done : done;
#pragma GCC unroll 8
    for (int later = done; later < kRows; ++later) {
      const int i = kUpper ? kRows - 1 - later : later;
      const Vec<double> factor = splat(square[j * kRows + i]);
#pragma GCC unroll 4
      for (int v = 0; v < kVectors; ++v)
        x[i][v] = i == j ? x[j][v] * factor : x[i][v] - factor * x[j][v];
    }
  }
}

template <int kVectors = kMostVectors>
void solve(const TriangleTile& tile) {
  if constexpr (kVectors > 1) {
    if (tile.vectors < kVectors) return solve<kVectors - 1>(tile);
  }
  double* const rows = tile.rows;
  Vec<double> x[kRows][kVectors];
#pragma GCC unroll 32
  for (int i = 0; i < kRows * kVectors; ++i)
    x[i / kVectors][i % kVectors] = load(rows + i / kVectors * kWidth + i % kVectors * kStep);
  const double *factors = tile.factors, *known = tile.known;
  for (int64_t left = tile.depth; left > 0; --left, factors += kRows, known += kWidth) {
    Vec<double> row[kVectors];
#pragma GCC unroll 4
    for (int v = 0; v < kVectors; ++v) row[v] = load(known + v * kStep);
#pragma GCC unroll 8
    for (int i = 0; i < kRows; ++i) {
      const Vec<double> factor = splat(factors[i]);
#pragma GCC unroll 4
      for (int v = 0; v < kVectors; ++v) x[i][v] -= factor * row[v];
    }
  }
  if (tile.square != nullptr) {
    tile.is_upper ? substitute<kVectors, true>(x, tile.square)
                  : substitute<kVectors, false>(x, tile.square);
  }
#pragma GCC unroll 32
  for (int i = 0; i < kRows * kVectors; ++i)
    store(rows + i / kVectors * kWidth + i % kVectors * kStep, x[i / kVectors][i % kVectors]);
}

bool factor(double* rows, int64_t count, int64_t column, int64_t vectors) {
  const int64_t first = column / kStep * kStep, end = vectors * kStep;
  for (int64_t j = 0; j < count; ++j) {
    double* const row = rows + j * kWidth;
    if (!(row[column + j] > 0)) return false;
    const double root = __builtin_sqrt(row[column + j]);
    for (int64_t at = first; at < end; at += kStep) store(row + at, load(row + at) / root);
    for (int64_t i = j + 1; i < count; ++i) {
      double* const later = rows + i * kWidth;
      const Vec<double> times = splat(row[column + i]);
      for (int64_t at = first; at < end; at += kStep)
        store(later + at, load(later + at) - times * load(row + at));
    }
    row[column + j] = root;
  }
  return true;
}

}  // namespace

namespace STEPPE_SET {
const TriangleKernels kTriangleKernels = {kStep, kRows, kWidth, solve<>, factor};
}

}  // namespace steppe::cpu
