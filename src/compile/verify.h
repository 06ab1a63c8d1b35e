// Checks that a graph is well formed. A failure is a fault of the engine's, not of the user's.
#pragma once

#include "graph/node.h"

namespace steppe::compile {

// Throws Error unless the graph and its bodies are closed and each node obeys its primitive's rule.
void verify(const graph::Graph& graph);
// It must also take and give what `original` does.
void verify(const graph::Graph& graph, const graph::Graph& original);

}  // namespace steppe::compile
