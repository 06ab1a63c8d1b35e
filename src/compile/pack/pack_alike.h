// Does like work on many small values side by side, so that a model written one number or one group
// at a time costs about what its vector form does.
#pragma once

#include "steppe/tensor.h"

namespace steppe::compile {

// Gives the same values, up to the order of long sums. The results are pending nodes, not a closed
// graph, since the pass adds tables of constants and of indices as Data. What it stacks of the
// inputs should be computed ahead, so it suits programs that run very many times.
Tensors pack_alike(const Tensors& results);

}  // namespace steppe::compile
