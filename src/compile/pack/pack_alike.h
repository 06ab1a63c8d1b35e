// Horizontal fusion: does the same op on many small values at once, so that a model written one
// number or one group at a time costs about what its vector form does. A *pack* is the stack of
// such values along a new first axis.
#pragma once

#include "graph/node.h"

namespace steppe::compile {

// Both functions keep the values, apart from the order of long sums. They leave views for
// `simplify` to merge.

// Packs where that saves more than its copies cost. A loop carries its packs as they are.
graph::Graph pack_alike(const graph::Graph& graph);

// The variant for a sampler's density, which runs very many times. It works on pending nodes and
// not on a closed graph. It packs all that it can, through tables of constants and of indices,
// which it adds as Data. The caller should compute the stacks of the inputs ahead.
Tensors pack_with_tables(const Tensors& results);

}  // namespace steppe::compile
