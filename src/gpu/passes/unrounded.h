// Which float32 sums of 16-bit floats must keep all their digits.
#pragma once

#include "graph/traverse.h"

namespace steppe::gpu {

// `simplify` sums 16-bit floats in float32, and drops the rounding wherever a user widens the sum
// again. Rounding as the program was written halves the bytes, and is harmless for an activation.
// This returns the float32 nodes that must not be rounded: those that stay in float32 all the way
// to a result, as a weight's gradient does, or to an exponential, which would magnify the error.
graph::NodeSet kept_unrounded(const graph::Graph& graph);

// Returns `x` if it is a 16-bit float, or the 16-bit value that it was cast from, through any
// views. Otherwise returns an empty Tensor.
Tensor before_widening(const Tensor& x);

}  // namespace steppe::gpu
