// Decompositions and solvers of small matrices, one in each lane. What happens in a lane never
// depends on the others.
#include "cpu/simd/families.h"
#include "cpu/simd/math.h"

namespace steppe::cpu {
namespace {

using graph::Op;
using V = Vec<double>;
using Flags = Mask<V>;

// Jacobi's methods converge quadratically, and take under ten.
constexpr int kMostSweeps = 30;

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

// Eliminates column k below the diagonal, and does the same to the rows of `b`, unless it
// `only_follows` their exchanges. Returns the pivot's row.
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

// Sorts the columns by their first row, and makes the largest of the `size` elements below it
// positive.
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

void eigh(const Operands& o) {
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

// Turns the columns of the matrix, or of its transpose if that is taller, until they are
// orthogonal.
void svd(const Operands& o) {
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
