// Products, norms and decompositions.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>
#include <utility>
#include <vector>

#include "steppe/operand.h"

namespace steppe {

Tensor matmul(const Tensor& a, const Tensor& b);
Tensor dot(const Tensor& a, const Tensor& b);
Tensor outer(const Tensor& a, const Tensor& b);
// Contracts the last `count` axes of `a` with the first of `b`.
Tensor tensordot(const Tensor& a, const Tensor& b, int count = 2);
Tensor tensordot(const Tensor& a, const Tensor& b, const std::vector<int>& a_axes,
                 const std::vector<int>& b_axes);
// Multiplies two operands at a time, always the pair that costs least.
Tensor einsum(std::string_view subscripts, const Tensors& operands);
// (..., m, d) and (..., n, d) give (..., m, n): the Euclidean distances between their rows. The
// gradient is 0 where a distance is.
Tensor cdist(const Tensor& x, const Tensor& y);

namespace linalg {

// A vector norm of any order over one axis, or over two a matrix norm of order 1, 2 or inf, or
// their negatives. Without an order: the root of the sum of squares, whose gradient is 0 at 0.
Tensor norm(const Tensor& x, std::optional<double> order = {}, const Axes& axes = {},
            bool keepdims = false);

// The sum of the singular values, over two axes.
Tensor nuclear_norm(const Tensor& x, const Axes& axes = {}, bool keepdims = false);

// Q and R of each matrix, with LAPACK's signs. Q is square only if `complete`.
std::pair<Tensor, Tensor> qr(const Tensor& x, bool complete = false);

// The rest work on the last two axes, and broadcast those before. They compute in float64, and give
// the operands' float dtype. Where there is no answer they give NaN or infinity, and never throw.

// The factor of the symmetric part of `a`. It is all NaN if that is not positive definite.
Tensor cholesky(const Tensor& a, bool upper = false);
// The inverse of the matrix that has this factor.
Tensor cholesky_inverse(const Tensor& factor, bool upper = false);
// L and U in one matrix, and for each row the int32 index of the row that it was exchanged with, as
// in LAPACK.
std::pair<Tensor, Tensor> lu_factor(const Tensor& a);

// The x with a x = b. Only a `b` of one axis is a vector.
Tensor solve(const Tensor& a, const Tensor& b);
// Reads one triangle of `a`.
Tensor solve_triangular(const Tensor& a, const Tensor& b, bool lower = false);
Tensor inv(const Tensor& a);
Tensor det(const Tensor& a);
// The determinant's sign, and the logarithm of its size.
std::pair<Tensor, Tensor> slogdet(const Tensor& a);
// Multiplies in the dtype of `a`, which a negative exponent inverts first.
Tensor matrix_power(const Tensor& a, std::int64_t exponent);

// Vectors are columns of length 1, whose largest element is positive. Where values are equal, the
// gradient takes their vectors not to turn into each other.

// The ascending eigenvalues, and the vectors, of the symmetric part of `a`.
std::pair<Tensor, Tensor> eigh(const Tensor& a);
// The real eigenvalues in ascending order, and then NaN for each complex one; and the vectors.
std::pair<Tensor, Tensor> eig(const Tensor& a);

// a = u diag(s) vh, with `s` descending.
struct Svd {
  Tensor u;
  Tensor s;
  Tensor vh;
};
// With `full_matrices`, both `u` and `vh` are square.
Svd svd(const Tensor& a, bool full_matrices = true);
Tensor svdvals(const Tensor& a);

// Singular values up to `rcond` times the largest count as 0. By default that is the longer side
// times the epsilon of float32 or float64, and for `pinv` ten times as much.
Tensor pinv(const Tensor& a, const std::optional<Operand>& rcond = {});
// The shortest x that minimises |a x - b|.
Tensor lstsq(const Tensor& a, const Tensor& b, const std::optional<Operand>& rcond = {});
// The number of singular values above `tolerance`, which by default is the cut-off of `lstsq`.
Tensor matrix_rank(const Tensor& a, const std::optional<Operand>& tolerance = {});

}  // namespace linalg
}  // namespace steppe
