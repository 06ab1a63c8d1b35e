// The simplifier's rewrite rules.
#pragma once

#include "graph/node.h"

namespace steppe::compile {

// A simpler way to compute a node whose inputs are already simplified, or an empty Tensor.
// Rules keep NaN and infinity where they were; only the sign of a zero may change.
Tensor apply_rules(const Tensor& node);

// The same for a Scan or Cond, whose bodies it also simplifies. Gives one value for each result.
Tensors simplify_control(const Tensor& node, const Tensors& operands);

// A copy, made of new nodes, of a value with a known fill.
Tensor refill(const Tensor& filled, const Shape& shape);

}  // namespace steppe::compile
