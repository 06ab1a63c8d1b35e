// The part of linalg.h that rests on eigenvalues and singular values.
#include <algorithm>

#include "graph/primitives/matrices.h"
#include "ops/common.h"
#include "ops/matrix_operands.h"
#include "steppe/linalg.h"
#include "steppe/manipulation.h"
#include "steppe/math.h"
#include "steppe/reduction.h"

namespace steppe::linalg {

using namespace ops;

namespace {

Tensor mirrored(const Tensor& x) { return swapaxes(x, -1, -2); }

std::pair<Tensor, Tensor> values_and_vectors(const Tensor& a, const prim::SpectrumParts& found) {
  return {in_float_of(a, squeeze(found.values, -2)), in_float_of(a, found.left)};
}

// Orthonormal columns, followed by those that make the matrix square.
Tensor completed(const Tensor& columns) {
  const std::int64_t given = columns.shape().back();
  const std::int64_t missing = columns.shape().end()[-2] - given;
  if (missing == 0) return columns;
  const Tensor rest = prim::slice_axis(qr(columns, true).first, columns.rank() - 1, given, missing);
  return concatenate({columns, rest}, -1);
}

// The share of the largest singular value that rounding the elements of `a` can account for.
double rounding_level(const Tensor& a) {
  const bool is_narrow = is_float(a.dtype()) && a.dtype() != DType::Float64;
  const double epsilon =
      is_narrow ? std::numeric_limits<float>::epsilon() : std::numeric_limits<double>::epsilon();
  return epsilon * static_cast<double>(std::max(a.shape().end()[-2], a.shape().back()));
}

// The first of a row of singular values, if it has any.
Tensor largest_of(const Tensor& values) {
  return prim::slice_axis(values, values.rank() - 1, 0,
                          std::min<std::int64_t>(values.shape().back(), 1));
}

// The gradient through the singular vectors would fail wherever two values are equal, as in any
// orthogonal matrix. That of the inverse itself holds as long as the rank stays the same.
Tensor pseudo_inverse(const Tensor& a, const Tensor& cutoff) {
  static const auto backward = std::make_shared<const TensorFunction>([](const Tensors& given) {
    const Tensor& matrices = given[0];
    const Tensor p = mirrored(pseudo_inverse(matrices, given[1]));
    const Tensor& d = given.back();
    const Tensor left = matmul(mirrored(d), matmul(mirrored(p), p));
    const Tensor right = matmul(p, matmul(mirrored(p), mirrored(d)));
    return Tensors{left - matmul(matrices, matmul(mirrored(p), left)) + right -
                   matmul(matmul(right, mirrored(p)), matrices) - matmul(matmul(p, d), p)};
  });
  const auto [s, u, v] = prim::svd(a);
  const Tensor dropped = less_equal(s, cutoff * largest_of(s));
  const Tensor inverse = matmul(v * where(dropped, 0, 1 / s), mirrored(u));
  return graph::record_results(Op::CustomGradient, {a, cutoff, inverse},
                               {.index = 2, .backward = backward})[0];
}

// One number, or one for each matrix, in the shape of its row of values.
Tensor for_each_matrix(const Operand& number) {
  return expand_dims(number.as(DType::Float64), {-2, -1});
}

}  // namespace

std::pair<Tensor, Tensor> eigh(const Tensor& a) {
  const OpName name("eigh");
  return values_and_vectors(a, prim::eigh(square_matrices(a)));
}

std::pair<Tensor, Tensor> eig(const Tensor& a) {
  const OpName name("eig");
  return values_and_vectors(a, prim::eig(square_matrices(a)));
}

Svd svd(const Tensor& a, bool full_matrices) {
  const OpName name("svd");
  const auto [s, u, v] = prim::svd(any_matrices(a));
  return {in_float_of(a, full_matrices ? completed(u) : u), in_float_of(a, squeeze(s, -2)),
          in_float_of(a, mirrored(full_matrices ? completed(v) : v))};
}

Tensor svdvals(const Tensor& a) {
  const OpName name("svdvals");
  return svd(a, false).s;
}

Tensor pinv(const Tensor& a, const std::optional<Operand>& rcond) {
  const OpName name("pinv");
  const Tensor matrices = any_matrices(a);
  return in_float_of(
      a, pseudo_inverse(matrices, for_each_matrix(rcond.value_or(10 * rounding_level(a)))));
}

Tensor lstsq(const Tensor& a, const Tensor& b, const std::optional<Operand>& rcond) {
  const OpName name("lstsq");
  const Tensor matrices = any_matrices(a);
  const Tensor sides = right_hand_sides(a, b);
  const Tensor given = for_each_matrix(rcond.value_or(-1));
  const Tensor x =
      matmul(pseudo_inverse(matrices, where(less(given, 0), rounding_level(a), given)), sides);
  return astype(b.rank() == 1 ? squeeze(x, -1) : x, result_type({a, b, 1.0}));
}

Tensor matrix_rank(const Tensor& a, const std::optional<Operand>& tolerance) {
  const OpName name("matrix_rank");
  const Tensor s = prim::svd(any_matrices(a)).values;
  const Tensor level = tolerance ? for_each_matrix(*tolerance) : largest_of(s) * rounding_level(a);
  return count_nonzero(greater(s, level), {-2, -1});
}

}  // namespace steppe::linalg
