// Checks that a graph is well formed. A failure is a fault of the engine's, not of the user's.
#pragma once

#include "graph/node.h"

namespace steppe::compile {

// Throws Error unless the graph and its bodies are closed and each node obeys its primitive's rule.
void verify(const graph::Graph& graph);

// What a graph takes and gives.
struct Signature {
  explicit Signature(const graph::Graph& graph)
      : parameters(graph::specs_of(graph.parameters)), results(graph::specs_of(graph.results)) {}

  std::vector<TensorSpec> parameters, results;
};

// Also throws unless the graph has that signature.
void verify(const graph::Graph& graph, const Signature& signature);

}  // namespace steppe::compile
