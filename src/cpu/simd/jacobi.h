// Eigenvalues and singular values of small matrices, by Jacobi's rotations.
#pragma once

#include "cpu/simd/lane_matrices.h"

namespace steppe::cpu {
namespace {

// Jacobi's methods converge quadratically, and usually take under ten sweeps.
inline constexpr int kMostSweeps = 30;

// Scales the largest element to between 1 and 2, and returns the power of two that undoes that.
// A matrix that is not finite becomes zero, and its factor NaN.
STEPPE_INLINE V normalise(const Matrix& a) {
  V largest{};
  a.each([&](V x, int64_t, int64_t) { largest = maximum(largest, magnitude(x)); });
  const Flags is_finite = largest < kInfinity<double>;
  const V power = bits_as<V>(bits_as<Flags>(largest) & bits_as<Flags>(splat(kInfinity<double>)));
  const V factor = at_most(splat(0x1p1022), at_least(splat(0x1p-1022), power)),
          inverse = 1 / factor;
  a.each([&](V& x, int64_t, int64_t) { x = is_finite ? x * inverse : V{}; });
  return is_finite ? factor : splat(kNan<double>);
}

// The rotation that makes [[p, off], [off, q]] diagonal where `turns`, and elsewhere none.
struct Rotation {
  STEPPE_INLINE Rotation(V p, V off, V q, Flags turns) {
    const V gap = q - p, reach = magnitude(gap) + square_root(gap * gap + 4 * off * off);
    tangent = turns ? (gap < 0 ? -2 * off : 2 * off) / reach : V{};
    cosine = 1 / square_root(1 + tangent * tangent);
    sine = tangent * cosine;
  }

  STEPPE_INLINE void turn_columns(const Matrix& m, int64_t p, int64_t q) const {
    for (int64_t i = 0; i < m.rows; ++i) {
      const V x = m(i, p), y = m(i, q);
      m(i, p) = cosine * x - sine * y;
      m(i, q) = sine * x + cosine * y;
    }
  }

  V tangent, cosine, sine;
};

// Calls turn(p, q) for all pairs of columns, until it has nothing left to do.
template <class Turn>
STEPPE_INLINE void sweep_pairs(int64_t columns, Turn turn) {
  bool has_turned = true;
  for (int sweep = 0; has_turned && sweep < kMostSweeps; ++sweep) {
    has_turned = false;
    for (int64_t p = 0; p < columns; ++p) {
      for (int64_t q = p + 1; q < columns; ++q) has_turned |= turn(p, q);
    }
  }
}

// Each column holds a value and, below it, its vectors. This sorts the columns by value, and
// chooses each one's sign so that the largest of the first `size` vector elements is positive.
STEPPE_INLINE void put_in_order(const Matrix& spectrum, int64_t size, bool ascending) {
  for (int64_t end = spectrum.columns; end > 1; --end) {
    for (int64_t j = 1; j < end; ++j) {
      const V before = spectrum(0, j - 1), after = spectrum(0, j);
      exchange_rows(ascending ? before > after : before < after, spectrum.transposed(), j - 1, j);
    }
  }
  for (int64_t j = 0; j < spectrum.columns; ++j) {
    V largest{};
    for (int64_t i = 1; i <= size; ++i)
      largest = magnitude(spectrum(i, j)) > magnitude(largest) ? spectrum(i, j) : largest;
    const V sign = with_sign_of(splat(1.0), largest);
    for (int64_t i = 1; i < spectrum.rows; ++i) spectrum(i, j) *= sign;
  }
}

STEPPE_INLINE void make_identity(const Matrix& m) {
  m.each([](V& x, int64_t i, int64_t j) { x = splat<double>(i == j); });
}

inline void eigh(const Operands& o) {
  const Matrix a = o.a(), spectrum = o.out(1 + a.rows, a.rows),
               vectors = spectrum.some_rows(1, a.rows);
  const V factor = normalise(a);
  a.each([&](V& x, int64_t i, int64_t j) {
    if (i < j) x = a(j, i) = (x + a(j, i)) / 2;
  });
  make_identity(vectors);
  sweep_pairs(a.rows, [&](int64_t p, int64_t q) {
    const V first = a(p, p), off = a(p, q), second = a(q, q);
    const Flags turns = off * off > 0x1p-108 * magnitude(first * second) + 0x1p-600;
    if (!any_lane(turns)) return false;
    const Rotation rotation(first, off, second, turns);
    rotation.turn_columns(a, p, q);
    rotation.turn_columns(a.transposed(), p, q);
    rotation.turn_columns(vectors, p, q);
    a(p, p) = first - rotation.tangent * off;
    a(q, q) = second + rotation.tangent * off;
    a(p, q) = a(q, p) = turns ? V{} : off;
    return true;
  });
  for (int64_t j = 0; j < a.rows; ++j) spectrum(0, j) = a(j, j) * factor;
  put_in_order(spectrum, a.rows, true);
  spoil_unless(factor > 0, spectrum);
}

// One-sided Jacobi: rotates the columns of the matrix, or of its transpose if that is taller, until
// they are orthogonal.
inline void svd(const Operands& o) {
  const Matrix given = o.a();
  const bool is_tall = given.rows >= given.columns;
  const Matrix a = is_tall ? given : given.transposed();
  const Matrix spectrum = o.out(1 + a.rows + a.columns, a.columns);
  const Matrix left = spectrum.some_rows(1, given.rows),
               right = spectrum.some_rows(1 + given.rows, given.columns);
  const Matrix scaled = is_tall ? left : right, turned = is_tall ? right : left;
  const V factor = normalise(a);
  const auto product = [&](int64_t p, int64_t q) {
    V sum{};
    for (int64_t i = 0; i < a.rows; ++i) sum += a(i, p) * a(i, q);
    return sum;
  };
  constexpr double kLeastSquare = 0x1p-96;
  make_identity(turned);
  sweep_pairs(a.columns, [&](int64_t p, int64_t q) {
    const V first = product(p, p), off = product(p, q), second = product(q, q);
    const Flags turns =
        (off * off > 0x1p-102 * first * second) & (first > kLeastSquare) & (second > kLeastSquare);
    if (!any_lane(turns)) return false;
    const Rotation rotation(first, off, second, turns);
    rotation.turn_columns(a, p, q);
    rotation.turn_columns(turned, p, q);
    return true;
  });
  Flags has_full_rank = factor > 0;
  for (int64_t j = 0; j < a.columns; ++j) {
    const V square = product(j, j), length = square_root(square);
    has_full_rank &= square > kLeastSquare;
    spectrum(0, j) = length * factor;
    for (int64_t i = 0; i < a.rows; ++i) scaled(i, j) = a(i, j) / length;
  }
  put_in_order(spectrum, given.rows, false);
  spoil_unless(has_full_rank, spectrum);
}

}  // namespace
}  // namespace steppe::cpu
