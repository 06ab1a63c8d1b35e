// The simplifier's rewrite rules.
#pragma once

#include <span>
#include <string_view>

#include "graph/node.h"

namespace steppe::compile {

struct Rule {
  std::string_view name;
  bool (*is_for)(graph::Op);
  Tensor (*apply)(const Tensor&);
};

// In the order in which they are tried.
std::span<const Rule> rules();

// A simpler way to compute a node whose inputs are already simplified, or an empty Tensor.
// Rules keep NaN and infinity where they were; only the sign of a zero may change, and the zeros
// of a one-hot or diagonal matrix in a product count as absent.
Tensor apply_rules(const Tensor& node);

// The same for a Scan or Cond, whose bodies it also simplifies. Gives one value for each result.
Tensors simplify_control(const Tensor& node, const Tensors& operands);

// One of the rules, and the Cast that it ends a sum with.
Tensor sum_halves_in_float32(const Tensor& x);
Tensor narrow_provisionally(const Tensor& sum, DType dtype);

// Another of them.
Tensor move_transposes(const Tensor& x);
// An element-wise op done before the Transpose of its operands. Empty unless each is transposed
// alike, or repeated.
Tensor in_stored_order(const Tensor& x);

// Those on CheckIndex, SliceAt and UpdateSlice, and on the sums of their gradients.
Tensor simplify_slices(const Tensor& x);

// A copy, made of new nodes, of a value with a known fill.
Tensor refill(const Tensor& filled, const Shape& shape);

}  // namespace steppe::compile
