// The gradients of the primitives in matrices.h. In the formulas, X' is the transpose of X, and dX
// its cotangent.
#include <array>
#include <numeric>

#include "graph/prim.h"
#include "graph/primitive.h"
#include "graph/primitives/matrices.h"

namespace steppe::graph {
namespace matrix {
namespace {

std::int64_t rows(const Tensor& x) { return x.shape().end()[-2]; }
std::int64_t columns(const Tensor& x) { return x.shape().back(); }

Tensor some_rows(const Tensor& x, std::int64_t first, std::int64_t end) {
  return prim::slice_axis(x, x.rank() - 2, first, end - first);
}

Tensor some_columns(const Tensor& x, std::int64_t first, std::int64_t end) {
  return prim::slice_axis(x, x.rank() - 1, first, end - first);
}

Tensor transposed(const Tensor& x) {
  std::vector<int> order(x.rank());
  std::iota(order.begin(), order.end(), 0);
  std::swap(order.end()[-2], order.back());
  return prim::transpose(x, order);
}

Tensor product(const Tensor& a, const Tensor& b) { return prim::dot(a, b, a.rank() - 2, 1); }
Tensor halved(const Tensor& x) { return prim::mul(x, prim::full_like(x, 0.5)); }
Tensor symmetric_part(const Tensor& x) { return halved(prim::add(x, transposed(x))); }
Tensor skewed(const Tensor& x) { return prim::sub(x, transposed(x)); }

// A row that is repeated to the shape of `x`.
Tensor spread(const Tensor& row, const Tensor& x) { return prim::broadcast(row, x.shape()); }

// `x` where comparing the column's number with the row's holds, and `other` elsewhere.
Tensor where_column(Op comparison, const Tensor& x, const Tensor& other) {
  const Shape shape{rows(x), columns(x)};
  const Tensor row = prim::reshape(prim::iota(DType::Int32, rows(x)), {rows(x), 1});
  const Tensor column = prim::iota(DType::Int32, columns(x));
  const Tensor holds =
      prim::apply(comparison, {prim::broadcast(column, shape), prim::broadcast(row, shape)});
  return prim::select(spread(holds, x), x, other);
}

Tensor lower(const Tensor& x) { return where_column(Op::LessEqual, x, prim::full_like(x, 0)); }
Tensor strictly_lower(const Tensor& x) { return where_column(Op::Less, x, prim::full_like(x, 0)); }
Tensor upper(const Tensor& x) { return where_column(Op::Less, prim::full_like(x, 0), x); }
Tensor with_diagonal(const Tensor& x, const Tensor& from) {
  return where_column(Op::Equal, spread(from, x), x);
}

// T^-1 X and X T^-1.
Tensor left_divided(const Tensor& triangle, bool is_lower, const Tensor& x) {
  return prim::solve_triangular(triangle, x, is_lower);
}
Tensor right_divided(const Tensor& x, const Tensor& triangle, bool is_lower) {
  return transposed(prim::solve_triangular(transposed(triangle), transposed(x), !is_lower));
}

// Gives 0 where `by` is 0.
Tensor divided(const Tensor& x, const Tensor& by) {
  const Tensor zero = prim::full_like(x, 0);
  const Tensor is_zero = prim::equal(by, zero);
  return prim::select(is_zero, zero,
                      prim::div(x, prim::select(is_zero, prim::full_like(x, 1), by)));
}

// Element (i, j) divided by values[j] - values[i]. The vectors of equal values could turn freely
// within their span, and are taken not to.
Tensor over_gaps(const Tensor& x, const Tensor& values) {
  return divided(x, skewed(spread(values, x)));
}

// For x = A^-1 b: db = A'^-1 dx and dA = -db x'.
Tensor through_solution(const Backward& b, const Tensor& for_sides) {
  return b.operand == 1 ? for_sides : product(prim::neg(for_sides), transposed(b.output));
}

// The symmetric part of L'^-1 P L^-1, where P is the lower triangle of L' dL with half its
// diagonal. That spends most of its work on zeros, so a large factor goes back through its blocks:
// L21 = A21 L11'^-1, and L22 is the factor of A22 - L21 L21'.
Tensor through_cholesky(const Tensor& l, const Tensor& dl, int halvings) {
  constexpr std::int64_t kSmall = 64, kGrain = 8;
  const std::int64_t n = rows(l), m = (n / 2 + kGrain / 2) / kGrain * kGrain;
  if (n <= kSmall || halvings == 0) {
    const Tensor inner = product(transposed(l), lower(dl));
    const Tensor p = with_diagonal(lower(inner), halved(inner));
    return symmetric_part(right_divided(left_divided(transposed(l), false, p), l, true));
  }
  const auto blocks = [&](const Tensor& x) {
    const Tensor left = some_columns(x, 0, m);
    return std::array{some_rows(left, 0, m), some_rows(left, m, n),
                      some_rows(some_columns(x, m, n), m, n)};
  };
  const auto [l11, l21, l22] = blocks(l);
  const auto [dl11, dl21, dl22] = blocks(dl);
  const Tensor da22 = through_cholesky(l22, dl22, halvings - 1);
  const Tensor da21 = right_divided(prim::sub(halved(dl21), product(da22, l21)), l11, true);
  const Tensor back = product(transposed(da21), l21);
  const Tensor da11 = through_cholesky(l11, prim::sub(dl11, prim::add(back, back)), halvings - 1);
  const int last = l.rank() - 1;
  return prim::concat(
      {prim::concat({da11, transposed(da21)}, last), prim::concat({da21, da22}, last)}, last - 1);
}

// dA = L'^-1 (dU + strictly_lower(L' dL - dU U') U'^-1), which divides only 0 by the last pivot.
Tensor through_square_lu(const Tensor& l, const Tensor& u, const Tensor& dl, const Tensor& du) {
  const Tensor inner = prim::sub(product(transposed(l), dl), product(du, transposed(u)));
  const Tensor turned = right_divided(strictly_lower(inner), transposed(u), true);
  return left_divided(transposed(l), false, prim::add(du, turned));
}

// The cotangent of the rows in their exchanged order.
Tensor through_lu(const Tensor& factors, const Tensor& cotangent) {
  const std::int64_t m = rows(factors);
  const std::int64_t n = columns(factors);
  const std::int64_t k = std::min(m, n);
  const auto square = [&](const Tensor& x) { return some_columns(some_rows(x, 0, k), 0, k); };
  const Tensor both = square(factors);
  const Tensor l = with_diagonal(lower(both), prim::full_like(both, 1));
  const Tensor is_zero = prim::equal(both, prim::full_like(both, 0));
  const Tensor u = with_diagonal(
      upper(both), prim::add(both, prim::select(is_zero, prim::full_like(both, prim::kTinyPivot),
                                                prim::full_like(both, 0))));
  const Tensor dl = strictly_lower(square(cotangent));
  const Tensor du = upper(square(cotangent));
  if (m > n) {
    // The further rows of L are those of A times U^-1.
    const Tensor rest = right_divided(some_rows(cotangent, k, m), transposed(u), true);
    const Tensor more = upper(product(transposed(some_rows(factors, k, m)), rest));
    return prim::concat({through_square_lu(l, u, dl, prim::sub(du, more)), rest}, l.rank() - 2);
  }
  if (m < n) {
    // The further columns of U are L^-1 times those of A.
    const Tensor rest = left_divided(transposed(l), false, some_columns(cotangent, k, n));
    const Tensor more = strictly_lower(product(rest, transposed(some_columns(factors, k, n))));
    return prim::concat({through_square_lu(l, u, prim::sub(dl, more), du), rest}, l.rank() - 1);
  }
  return through_square_lu(l, u, dl, du);
}

// (I - U U') dU S^-1 V': what moves the vectors of the longer side out of their span.
Tensor out_of_span(const Tensor& u, const Tensor& du, const Tensor& values, const Tensor& v) {
  const Tensor outside = prim::sub(du, product(u, product(transposed(u), du)));
  return product(divided(outside, spread(values, outside)), transposed(v));
}

}  // namespace
}  // namespace matrix

// Halving into blocks three times leaves under a quarter of the work.
Tensor cholesky_gradient(const Backward& b) {
  return matrix::through_cholesky(b.output, b.cotangent, 3);
}

Tensor solve_gradient(const Backward& b) {
  return matrix::through_solution(b, prim::solve(matrix::transposed(b.inputs[0]), b.cotangent));
}

Tensor solve_lower_gradient(const Backward& b) {
  using namespace matrix;
  const Tensor full =
      through_solution(b, left_divided(transposed(b.inputs[0]), false, b.cotangent));
  return b.operand == 0 ? lower(full) : full;
}

Tensor solve_upper_gradient(const Backward& b) {
  using namespace matrix;
  const Tensor full = through_solution(b, left_divided(transposed(b.inputs[0]), true, b.cotangent));
  return b.operand == 0 ? upper(full) : full;
}

Tensor lu_gradient(const Backward& b) {
  using namespace matrix;
  const prim::LuParts lu(b.output);
  const Tensor exchanged = through_lu(lu.factors, some_columns(b.cotangent, 0, columns(b.input())));
  const int batch = lu.order.rank() - 1;
  return prim::gather(exchanged, prim::arg_sort(lu.order, batch), {.batch = batch});
}

// V (dW + the skew part of V' dV over the gaps) V'.
Tensor eigh_gradient(const Backward& b) {
  using namespace matrix;
  const prim::SpectrumParts found(b.output, rows(b.input()));
  const prim::SpectrumParts d(b.cotangent, rows(b.input()));
  const Tensor& v = found.left;
  const Tensor turn = over_gaps(halved(skewed(product(transposed(v), d.left))), found.values);
  return product(product(v, with_diagonal(turn, d.values)), transposed(v));
}

// V'^-1 (dW + V' dV over the gaps) V', without the part of dV that would change the lengths.
Tensor eig_gradient(const Backward& b) {
  using namespace matrix;
  const prim::SpectrumParts found(b.output, rows(b.input()));
  const prim::SpectrumParts d(b.cotangent, rows(b.input()));
  const Tensor& v = found.left;
  const Tensor along = prim::reduce(Op::Add, prim::mul(v, d.left), {v.rank() - 2});
  const Tensor across = prim::sub(d.left, prim::mul(v, spread(along, v)));
  const Tensor turn = over_gaps(product(transposed(v), across), found.values);
  return prim::solve(transposed(v), product(with_diagonal(turn, d.values), transposed(v)));
}

// U (dS + J S + S K) V', where J and K are U' dU and V' dV, skewed and over the gaps of S^2.
Tensor svd_gradient(const Backward& b) {
  using namespace matrix;
  const prim::SpectrumParts found(b.output, rows(b.input()));
  const prim::SpectrumParts d(b.cotangent, rows(b.input()));
  const auto& [s, u, v] = found;
  const Tensor j = skewed(product(transposed(u), d.left));
  const Tensor k = skewed(product(transposed(v), d.right));
  const Tensor turn =
      over_gaps(prim::add(prim::mul(j, spread(s, j)), prim::mul(spread(transposed(s), k), k)),
                prim::mul(s, s));
  Tensor inside = product(product(u, with_diagonal(turn, d.values)), transposed(v));
  if (rows(u) > rows(v)) return prim::add(inside, out_of_span(u, d.left, s, v));
  if (rows(u) < rows(v)) return prim::add(inside, transposed(out_of_span(v, d.right, s, u)));
  return inside;
}

}  // namespace steppe::graph
