// A Dot's operands as plain batches of matrices, for the passes that pad them or cut them up.
#pragma once

#include "graph/primitives/dot.h"

namespace steppe::gpu {

// It keeps the order in which its elements lie, so that a copy of it reads whole lines of memory.
struct Matrices {
  // The operand, with the axes of its columns before those of its rows if it lies by columns.
  Tensor whole;
  // That as (batch, rows, columns), or as (batch, columns, rows).
  Shape shape;
  bool is_by_columns = false;

  static std::array<Matrices, 2> of(const graph::DotAxes& axes, const Tensors& operands);
  // Views an array whose axes are in the order of `shape` as (batch, rows, columns).
  Tensor by_rows(const Tensor& stored) const;
};

// A library may add all along the depth in float32, and on few multiprocessors. So a very deep
// product becomes a batch of shallower ones, and their sum. Empty for any other.
Tensor product_in_pieces(const Tensor& dot, const Tensors& operands, int multiprocessors);

}  // namespace steppe::gpu
