// Small matrices, one in each lane. What happens in a lane never depends on the others.
#pragma once

#include "cpu/simd/batch_kernels.h"
#include "cpu/simd/math.h"

namespace steppe::cpu {
namespace {

using V = Vec<double>;
using Flags = Mask<V>;

struct Matrix {
  V* data;
  int64_t rows, columns, row_stride, column_stride;

  STEPPE_INLINE V& operator()(int64_t i, int64_t j) const {
    return data[i * row_stride + j * column_stride];
  }
  STEPPE_INLINE Matrix some_rows(int64_t first, int64_t count) const {
    return {&(*this)(first, 0), count, columns, row_stride, column_stride};
  }
  STEPPE_INLINE Matrix transposed() const {
    return {data, columns, rows, column_stride, row_stride};
  }

  // Calls fn(element, row, column).
  template <class Fn>
  STEPPE_INLINE void each(Fn fn) const {
    for (int64_t i = 0; i < rows; ++i) {
      for (int64_t j = 0; j < columns; ++j) fn((*this)(i, j), i, j);
    }
  }
};

// The matrices of one vector.
struct Operands {
  const SmallMatrices& given;
  int64_t lane;

  STEPPE_INLINE Matrix of(double* data, int64_t rows, int64_t columns) const {
    const int64_t vectors = given.width / kLanes<double>;
    return {reinterpret_cast<V*>(data + lane), rows, columns, columns * vectors, vectors};
  }
  STEPPE_INLINE Matrix a() const { return of(given.a, given.rows, given.columns); }
  STEPPE_INLINE Matrix b() const { return of(given.b, given.rows, given.sides); }
  STEPPE_INLINE Matrix out(int64_t rows, int64_t columns) const {
    return of(given.out, rows, columns);
  }
};

template <void (*kKernel)(const Operands&)>
__attribute__((flatten)) void on_each_vector(const SmallMatrices& given) {
  const SmallMatrices matrices = given;
  for (int64_t lane = 0; lane < matrices.width; lane += kLanes<double>) kKernel({matrices, lane});
}

STEPPE_INLINE void spoil_unless(Flags is_good, const Matrix& m) {
  if (any_lane(~is_good))
    m.each([&](V& x, int64_t, int64_t) { x = is_good ? x : splat(kNan<double>); });
}

STEPPE_INLINE void exchange_rows(Flags where, const Matrix& m, int64_t i, int64_t k) {
  for (int64_t j = 0; j < m.columns; ++j) {
    const V x = m(i, j), y = m(k, j);
    m(i, j) = where ? y : x;
    m(k, j) = where ? x : y;
  }
}

}  // namespace
}  // namespace steppe::cpu
