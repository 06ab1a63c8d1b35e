// Rewrites that keep windows from being stored, since they are many times their source's size.
#pragma once

#include "steppe/tensor.h"

namespace steppe::compile {

// An equal and cheaper node, or a null tensor.
Tensor simplify_windows(const Tensor& x);

}  // namespace steppe::compile
