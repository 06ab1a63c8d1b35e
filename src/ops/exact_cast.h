// A conversion between integer types that fails instead of wrapping.
#pragma once

#include "steppe/tensor.h"

namespace steppe::ops {

// As astype, but an integer that `dtype` cannot hold throws IndexError when the result is read.
Tensor exact_cast(const Tensor& x, DType dtype);

}  // namespace steppe::ops
