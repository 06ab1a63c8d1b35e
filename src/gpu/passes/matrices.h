// A Dot's operands as plain batches of matrices, for the passes that pad them or cut them up.
#pragma once

#include "graph/primitives/dot.h"

namespace steppe::gpu {

// An operand keeps the order that its elements have in memory, so that a copy of it reads whole
// cache lines.
struct Matrices {
  // The operand. If it is column-major, the axes of its columns have been moved before those of its
  // rows.
  Tensor whole;
  // The shape of `whole` as (batch, rows, columns), or as (batch, columns, rows).
  Shape shape;
  bool is_by_columns = false;

  static std::array<Matrices, 2> of(const graph::DotAxes& axes, const Tensors& operands);
  // Views an array whose axes are in the order of `shape` as (batch, rows, columns).
  Tensor by_rows(const Tensor& stored) const;
};

// Split-K for the vendor's BLAS, which may add the whole depth in one float32, on few
// multiprocessors. A very deep product becomes the sum of a batch of shallower ones. Returns an
// empty Tensor for any other product.
Tensor product_in_pieces(const Tensor& dot, const Tensors& operands, int multiprocessors);

}  // namespace steppe::gpu
