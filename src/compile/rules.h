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

// The counterpart of apply_rules for a node with bodies, which it also simplifies. Gives one value
// for each result.
Tensors simplify_control(const Tensor& node, const Tensors& operands);

// A value of that shape, made of new nodes, that repeats the one number which `filled` repeats.
Tensor refill(const Tensor& filled, const Shape& shape);

// The table's rules from other files, apart from those in forms/forms.h.

// half_rules.cpp
Tensor sum_halves_in_float32(const Tensor& x);
// The Cast with which that rule ends a float32 sum. Later rules may move or drop it.
Tensor narrow_provisionally(const Tensor& sum, DType dtype);

// transpose_rules.cpp
Tensor move_transposes(const Tensor& x);
// The element-wise op `x`, done before the Transpose of its operands. Empty unless each operand is
// transposed in the same way, or is a Broadcast.
Tensor in_stored_order(const Tensor& x);

// slice_rules.cpp
Tensor drop_passed_check(const Tensor& x);
Tensor use_known_offsets(const Tensor& x);
Tensor add_to_cleared_block(const Tensor& x);
Tensor restack_updated_part(const Tensor& x);
Tensor add_blocks_in_place(const Tensor& x);

// window_rules.cpp
Tensor cast_before_windows(const Tensor& x);
Tensor sum_while_multiplying(const Tensor& x);
Tensor sum_before_spreading(const Tensor& sum);
Tensor add_while_multiplying(const Tensor& x);

}  // namespace steppe::compile
