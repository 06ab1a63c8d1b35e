// Brings the operands of decompositions and solvers to float64, which their primitives take.
#pragma once

#include "ops/common.h"
#include "steppe/manipulation.h"
#include "steppe/math.h"

namespace steppe::ops {

inline Shape batch_shape(const Tensor& a) { return lengths(a.shape(), 0, a.rank() - 2); }

inline void require_square(const Tensor& a) {
  if (a.rank() < 2 || a.shape().end()[-2] != a.shape().back()) {
    fail<ShapeError>("needs square matrices, not shape ", a.shape());
  }
}

inline Tensor any_matrices(const Tensor& a) {
  if (a.rank() < 2) fail<ShapeError>("needs matrices, not shape ", a.shape());
  return astype(a, DType::Float64);
}

inline Tensor square_matrices(const Tensor& a) {
  require_square(a);
  return any_matrices(a);
}

// The `b` of a x = b as matrices: a vector becomes a column.
inline Tensor right_hand_sides(const Tensor& a, const Tensor& b) {
  const Tensor sides = b.rank() == 1 ? expand_dims(b, {1}) : b;
  if (sides.rank() < 2 || sides.shape().end()[-2] != a.shape().end()[-2]) {
    fail<ShapeError>("matrices of shape ", a.shape(), " do not fit right-hand sides of shape ",
                     b.shape());
  }
  return astype(sides, DType::Float64);
}

// The result in the operand's dtype, or in float64 if that is no float.
inline Tensor in_float_of(const Tensor& operand, const Tensor& result) {
  return astype(result, result_type({operand, 1.0}));
}

}  // namespace steppe::ops
