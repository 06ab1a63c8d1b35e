// Addressing several axes with one index.
#pragma once

#include "steppe/tensor.h"

namespace steppe::ops {

// The C-order position in `shape` that one index tensor for each axis names, broadcast together.
// Each index is checked against its own axis: here if there are several, and otherwise by the
// gather or scatter that takes the result.
Tensor flat_positions(const Tensors& indices, const Shape& shape);

}  // namespace steppe::ops
