// The part of linalg.h that rests on elimination: Cholesky and LU factors, solutions, determinants.
#include "graph/primitives/matrices.h"
#include "ops/common.h"
#include "ops/matrix_operands.h"
#include "steppe/creation.h"
#include "steppe/linalg.h"
#include "steppe/manipulation.h"
#include "steppe/math.h"
#include "steppe/reduction.h"
#include "steppe/tape.h"

namespace steppe::linalg {

using namespace ops;

namespace {

Tensor identities_like(const Tensor& a) {
  return prim::broadcast(eye(a.shape().back(), {}, 0, a.dtype()), a.shape());
}

// Calls `solver` on float64 matrices with one batch shape.
template <class Solver>
Tensor solved(const Tensor& a, const Tensor& b, Solver solver) {
  const Tensor matrices = square_matrices(a);
  const Tensor sides = right_hand_sides(a, b);
  Tensor x;
  if (a.rank() == 2 && sides.rank() > 2) {
    // One matrix takes the sides of a whole batch at once.
    const Tensor rows = moveaxis(sides, {-2}, {0});
    const Shape flat{rows.shape()[0], element_count(lengths(rows.shape(), 1))};
    x = moveaxis(prim::reshape(solver(matrices, prim::reshape(rows, flat)), rows.shape()), {0},
                 {-2});
  } else {
    const Shape batch = broadcast_shapes(batch_shape(a), batch_shape(sides));
    const auto spread = [&](const Tensor& t) {
      return prim::broadcast(t, joined(batch, lengths(t.shape(), t.rank() - 2)));
    };
    x = solver(spread(matrices), spread(sides));
  }
  return astype(b.rank() == 1 ? squeeze(x, -1) : x, result_type({a, b, 1.0}));
}

// One factor for each row, negated where that row was exchanged with another.
Tensor with_exchanges(const prim::LuParts& lu, const Tensor& factors) {
  const Tensor stayed = equal(lu.pivots, prim::iota(DType::Int64, factors.shape().back()));
  return where(stayed, factors, -factors);
}

}  // namespace

Tensor cholesky(const Tensor& a, bool upper) {
  const OpName name("cholesky");
  const Tensor factor = prim::cholesky(square_matrices(a));
  return in_float_of(a, upper ? swapaxes(factor, -1, -2) : factor);
}

Tensor cholesky_inverse(const Tensor& factor, bool upper) {
  const OpName name("cholesky_inverse");
  const Tensor given = square_matrices(factor);
  const Tensor lower = upper ? swapaxes(given, -1, -2) : given;
  const Tensor inverse = prim::solve_triangular(lower, identities_like(lower), true);
  return in_float_of(factor, matmul(swapaxes(inverse, -1, -2), inverse));
}

std::pair<Tensor, Tensor> lu_factor(const Tensor& a) {
  const OpName name("lu_factor");
  const prim::LuParts lu = prim::lu(any_matrices(a));
  return {in_float_of(a, lu.factors), astype(lu.pivots, DType::Int32)};
}

Tensor solve(const Tensor& a, const Tensor& b) {
  const OpName name("solve");
  return solved(a, b, prim::solve);
}

Tensor solve_triangular(const Tensor& a, const Tensor& b, bool lower) {
  const OpName name("solve_triangular");
  return solved(a, b, [&](const Tensor& triangles, const Tensor& sides) {
    return prim::solve_triangular(triangles, sides, lower);
  });
}

Tensor inv(const Tensor& a) {
  const OpName name("inv");
  const Tensor matrices = square_matrices(a);
  return in_float_of(a, prim::solve(matrices, identities_like(matrices)));
}

Tensor det(const Tensor& a) {
  const OpName name("det");
  const prim::LuParts lu = prim::lu(square_matrices(a));
  const Tensor pivots = diagonal(lu.factors, 0, -2, -1);
  // For a singular matrix, the gradient is that of a nearby matrix whose zero pivots are
  // kTinyPivot, as in the gradient of LU. The value stays 0.
  const Tensor is_zero = equal(pivots, 0);
  const Tensor product =
      prod(with_exchanges(lu, where(is_zero, pivots + prim::kTinyPivot, pivots)), -1);
  return in_float_of(a, where(any(is_zero, -1), product - stop_gradient(product), product));
}

std::pair<Tensor, Tensor> slogdet(const Tensor& a) {
  const OpName name("slogdet");
  const prim::LuParts lu = prim::lu(square_matrices(a));
  const Tensor pivots = diagonal(lu.factors, 0, -2, -1);
  return {in_float_of(a, stop_gradient(prod(with_exchanges(lu, sign(pivots)), -1))),
          in_float_of(a, sum(log(abs(pivots)), -1))};
}

Tensor matrix_power(const Tensor& a, std::int64_t exponent) {
  const OpName name("matrix_power");
  require_square(a);
  Tensor power = exponent < 0 ? inv(a) : a;
  Tensor result;
  for (std::int64_t bits = exponent; bits != 0; bits /= 2) {
    if (bits % 2 != 0) result = result ? matmul(result, power) : power;
    power = matmul(power, power);
  }
  return result ? apart_from(a, result) : identities_like(a);
}

}  // namespace steppe::linalg
