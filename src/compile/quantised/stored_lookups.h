#pragma once

#include "compile/quantised/nesting.h"

namespace steppe::compile {

// For a Gather of a few rows from a table that is cast or unpacked whole: the same rows, looked up
// first and converted afterwards. Else an empty Tensor.
Tensor look_up_as_stored(const Tensor& gather, Nest& nest);

}  // namespace steppe::compile
