// Which float32 sums of 16-bit floats must keep all their digits.
#pragma once

#include "graph/traverse.h"

namespace steppe::gpu {

// `simplify` sums in float32, and drops the rounding wherever a user widens the sum again. Rounding
// as the program was written halves the bytes, and is harmless for an activation. This gives the
// float32 nodes for which it is not: those that stay in float32 all the way to a result, as a
// weight's gradient does, or to an exponential, which would magnify the error.
graph::NodeSet kept_unrounded(const graph::Graph& graph);

// The 16-bit floats that a float is, or was cast from, through any views. Empty if there are none.
Tensor before_widening(const Tensor& x);

}  // namespace steppe::gpu
