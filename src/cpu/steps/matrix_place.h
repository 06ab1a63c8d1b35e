// A matrix is a place of shape (batch axes..., rows, columns).
#pragma once

#include <utility>

#include "cpu/builder.h"
#include "cpu/steps/matrix_product.h"

namespace steppe::cpu {

inline std::int64_t rows_of(const Place& matrix) { return matrix.shape().end()[-2]; }
inline std::int64_t columns_of(const Place& matrix) { return matrix.shape().back(); }
inline Strides strides_of(const Place& matrix) {
  return {matrix.layout.strides.end()[-2],
          columns_of(matrix) == 1 ? 1 : matrix.layout.strides.back()};
}

inline Place transposed(Place matrix) {
  std::swap(matrix.layout.shape.end()[-2], matrix.layout.shape.back());
  std::swap(matrix.layout.strides.end()[-2], matrix.layout.strides.back());
  return matrix;
}

}  // namespace steppe::cpu
