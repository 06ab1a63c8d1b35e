// Does like work on many small values side by side, so that a model written one number or one group
// at a time costs about what its vector form does.
#pragma once

#include "graph/node.h"

namespace steppe::compile {

// Both give the same values, up to the order of long sums, and leave views for `simplify` to join.

// Packs where that saves more than its copies cost. A loop carries its packs as they are.
graph::Graph pack_alike(const graph::Graph& graph);

// For a program that runs very many times, on pending nodes and not on a closed graph. It packs all
// that it can, through tables of constants and of indices, which it adds as Data. What it stacks of
// the inputs should be computed ahead.
Tensors pack_with_tables(const Tensors& results);

}  // namespace steppe::compile
