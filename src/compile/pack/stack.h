// Putting many small values in a row, at the cost of a few steps.
#pragma once

#include "steppe/tensor.h"

namespace steppe::compile {

// All the elements of `parts`, which have one dtype, as a vector. Parts that pick from the same
// value are taken from it together: by a view if they are evenly spaced, and else by one Gather.
Tensor in_a_row(const Tensors& parts);

}  // namespace steppe::compile
