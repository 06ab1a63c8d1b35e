// Products, norms and decompositions.
#pragma once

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

namespace linalg {

// A vector norm of any order over one axis, or over two a matrix norm of order 1, -1, inf or -inf.
// Without an order: the root of the sum of squares. The gradient is 0 where the norm is.
Tensor norm(const Tensor& x, std::optional<double> order = {}, const Axes& axes = {},
            bool keepdims = false);

// Q and R of each matrix, with LAPACK's signs. Q is square only if `complete`.
std::pair<Tensor, Tensor> qr(const Tensor& x, bool complete = false);

}  // namespace linalg
}  // namespace steppe
