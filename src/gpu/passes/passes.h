// The passes that only a GPU has. Each also rewrites the bodies inside its graph.
#pragma once

#include "gpu/driver.h"
#include "graph/node.h"

namespace steppe::gpu {

// Replaces each primitive that carries a decomposition by it. It comes first, so that no other pass
// needs to know those.
graph::Graph decompose(const graph::Graph& graph);

// Computes what is wanted of attention's scores, and the like, without storing them.
graph::Graph sweep_scores(const graph::Graph& graph, const Traits& traits);

// Makes one batched product of like ones that make a loop's xs, or that use its ys. It leaves
// bodies as they are.
graph::Graph stack_loop_products(const graph::Graph& graph);

// Makes one Convolve of the ops of each convolution, and of each gradient of one.
graph::Graph take_convolutions(const graph::Graph& graph, const Traits& traits);

// Computes the slices of an element-wise value that is only used in slices, and not the whole.
graph::Graph split_maps(const graph::Graph& graph);

// Gives a library's products operands that are plain matrices, padded with zeros to the multiples
// that tensor cores want.
graph::Graph arrange_operands(const graph::Graph& graph, const Traits& traits);

// Writes each primitive that has no kernel of its own in terms of those that have. It comes
// late, as `simplify` would undo some of it.
graph::Graph expand(const graph::Graph& graph, const Traits& traits);

// Lets products add what is added to them, and give 16 bits where that is enough. It comes last, as
// no other pass expects either.
graph::Graph finish_products(const graph::Graph& graph, const Traits& traits);

}  // namespace steppe::gpu
