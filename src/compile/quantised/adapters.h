#pragma once

#include "compile/quantised/nesting.h"

namespace steppe::compile {

// For a Dot of a few rows with W + c * A B, as LoRA has: x W + c * (x A) B, which does not merge
// the weights on every call. Else an empty Tensor.
Tensor multiply_adapter_apart(const Tensor& dot, Nest& nest);

}  // namespace steppe::compile
