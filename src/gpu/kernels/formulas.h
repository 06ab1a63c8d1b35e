// The element-wise primitives as kernel source. They give the results of the reference kernels.
#pragma once

#include "gpu/kernels/source.h"

namespace steppe::gpu {

// Whether a GPU with these traits can compute the element-wise node.
bool has_formula(const graph::Node& node, const Traits& traits);

// The operands must be names of variables. The result is rounded to the node's dtype.
Code formula(Source& source, const graph::Node& node, const Codes& operands);
// Combines `a` and `b` by Add, Mul, Max or Min, without rounding. Identity gives `b`.
Code folded(graph::Op fold, DType dtype, const Code& a, const Code& b);
// The identity element of `folded`.
Code neutral(graph::Op fold, DType dtype);

Code converted(DType from, DType to, const Code& value);
// Reinterprets an unsigned integer as the dtype.
Code from_bits(DType dtype, const Code& bits);

}  // namespace steppe::gpu
