// Vectorising (vmap): records a function of one element again for a whole batch, whose axis comes
// first.
#pragma once

#include <cstddef>

#include "graph/node.h"

namespace steppe::graph {

// The first `mapped` arguments, at least one, have the batch axis. So do all the results.
Tensors vectorize(const Graph& graph, const Tensors& arguments, std::size_t mapped);
// The same for a device on which one element at a time would be far slower than the whole batch.
// Loops and branches are vectorised too. Where the elements differ, both branches run, and the loop
// of a finished element goes on under a mask, unless that could fail. The results must therefore
// not be differentiated.
Tensors vectorize_in_lockstep(const Graph& graph, const Tensors& arguments, std::size_t mapped);

// Whether one node can do this one's work for a batch.
bool takes_leading_axis(const Tensor& node);
// Records that batched node, on inputs that all have the batch axis.
Tensor record_batched(const Tensor& node, Tensors inputs);

}  // namespace steppe::graph
