// The table of kernels for small matrices, and the kernels for Cholesky, LU and solving.
#include "cpu/simd/families.h"
#include "cpu/simd/jacobi.h"

namespace steppe::cpu {
namespace {

using graph::Op;

// Products are rounded as those of the plain kernels are, so that the same matrices are singular.
STEPPE_INLINE void subtract_row(const Matrix& m, int64_t i, V times, int64_t k, int64_t first) {
  for (int64_t j = first; j < m.columns; ++j) m(i, j) -= rounded(times * m(k, j));
}

void cholesky(const Operands& o) {
  const Matrix a = o.a(), factor = o.out(a.rows, a.rows);
  Flags is_definite = V{} == V{};
  for (int64_t j = 0; j < a.rows; ++j) {
    for (int64_t i = 0; i < j; ++i) factor(i, j) = V{};
    for (int64_t i = j; i < a.rows; ++i) {
      V rest = a(i, j) / 2 + a(j, i) / 2;
      for (int64_t k = 0; k < j; ++k) rest -= rounded(factor(i, k) * factor(j, k));
      if (i == j) is_definite &= rest > 0;
      factor(i, j) = i == j ? square_root(rest) : rest / factor(j, j);
    }
  }
  spoil_unless(is_definite, factor);
}

template <bool kLower>
void substitute(const Operands& o) {
  const Matrix a = o.a(), b = o.b(), x = o.out(b.rows, b.columns);
  for (int64_t done = 0; done < a.rows; ++done) {
    const int64_t i = kLower ? done : a.rows - 1 - done;
    for (int64_t j = 0; j < b.columns; ++j) {
      V rest = b(i, j);
      for (int64_t count = 0; count < done; ++count) {
        const int64_t k = kLower ? count : a.rows - 1 - count;
        rest -= rounded(a(i, k) * x(k, j));
      }
      x(i, j) = rest / a(i, i);
    }
  }
}

// Eliminates column k below the diagonal, with partial pivoting, and returns the pivot's row. `b`
// gets the same row operations or, with `only_follows`, just the exchange.
STEPPE_INLINE V eliminate(const Matrix& a, int64_t k, const Matrix& b, bool only_follows) {
  V pivot = splat<double>(k), largest = magnitude(a(k, k));
  for (int64_t i = k + 1; i < a.rows; ++i) {
    const Flags is_larger = magnitude(a(i, k)) > largest;
    pivot = is_larger ? splat<double>(i) : pivot;
    largest = is_larger ? magnitude(a(i, k)) : largest;
  }
  for (int64_t i = k + 1; i < a.rows; ++i) {
    const Flags is_pivot = pivot == splat<double>(i);
    if (a.rows > 2 * kLanes<double> && !any_lane(is_pivot)) continue;
    exchange_rows(is_pivot, a, i, k);
    exchange_rows(is_pivot, b, i, k);
  }
  const V divisor = a(k, k) == 0 ? splat(1.0) : a(k, k);
  for (int64_t i = k + 1; i < a.rows; ++i) {
    const V times = a(i, k) /= divisor;
    subtract_row(a, i, times, k, k + 1);
    if (!only_follows) subtract_row(b, i, times, k, 0);
  }
  return pivot;
}

void solve(const Operands& o) {
  for (int64_t k = 0; k + 1 < o.a().rows; ++k) eliminate(o.a(), k, o.b(), false);
  substitute<false>(o);
}

void lu(const Operands& o) {
  const Matrix a = o.a(), packed = o.out(a.rows, a.columns + 2);
  const Matrix order = packed.transposed().some_rows(a.columns + 1, 1).transposed();
  for (int64_t i = 0; i < a.rows; ++i) packed(i, a.columns) = order(i, 0) = splat<double>(i);
  for (int64_t k = 0; k < smaller(a.rows, a.columns); ++k)
    packed(k, a.columns) = eliminate(a, k, order, true);
  a.each([&](V x, int64_t i, int64_t j) { packed(i, j) = x; });
}

}  // namespace

SmallMatrixKernel STEPPE_SET::small_matrix_kernel(Op op) {
  switch (op) {
    case Op::Cholesky: return on_each_vector<cholesky>;
    case Op::SolveLower: return on_each_vector<substitute<true>>;
    case Op::SolveUpper: return on_each_vector<substitute<false>>;
    case Op::Solve: return on_each_vector<solve>;
    case Op::Lu: return on_each_vector<lu>;
    case Op::Eigh: return on_each_vector<eigh>;
    case Op::Svd: return on_each_vector<svd>;
    default: return nullptr;
  }
}

}  // namespace steppe::cpu
