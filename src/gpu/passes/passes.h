// The passes that only a GPU has. Each also rewrites the bodies inside its graph.
#pragma once

#include "gpu/driver.h"
#include "graph/node.h"

namespace steppe::gpu {

// Replaces each primitive that has a decomposition by that decomposition. It runs first, so that no
// other pass needs to know those primitives.
graph::Graph decompose(const graph::Graph& graph);

// Computes what is needed of attention's scores, and of similar values, without storing them. See
// sweeps/sweep.h.
graph::Graph sweep_scores(const graph::Graph& graph, const Traits& traits);

// Merges similar products that compute a loop's xs, or that use its ys, into one batched product.
// Unlike the other passes, it does not enter bodies.
graph::Graph stack_loop_products(const graph::Graph& graph);

// Replaces the ops of each convolution, and of each gradient of one, by a single Convolve.
graph::Graph take_convolutions(const graph::Graph& graph, const Traits& traits);

// If only slices of an element-wise value are used, computes those slices and not the whole.
graph::Graph split_maps(const graph::Graph& graph);

// Gives the vendor's BLAS operands that are plain matrices, padded with zeros to the multiples that
// tensor cores need.
graph::Graph arrange_operands(const graph::Graph& graph, const Traits& traits);

// Rewrites each primitive that has no kernel of its own in terms of those that have. It runs late,
// because `simplify` would undo some of it.
graph::Graph expand(const graph::Graph& graph, const Traits& traits);

// Moves additions, and rounding to 16 bits where that is enough, into the epilogues of products. It
// runs last, because no other pass expects either.
graph::Graph fuse_epilogues(const graph::Graph& graph, const Traits& traits);

}  // namespace steppe::gpu
