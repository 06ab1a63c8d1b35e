// Adding up the cotangents that reach one value.
#pragma once

#include "steppe/tensor.h"

namespace steppe::autodiff {

// Empty if there are no terms. The gradients of disjoint slices are concatenated, not padded
// and added, so that splitting a tensor in n costs no more going back than it did going forward.
Tensor sum_cotangents(const Tensors& terms);

}  // namespace steppe::autodiff
