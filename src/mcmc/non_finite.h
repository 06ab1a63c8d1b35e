// Finding where a NaN or an infinity comes from.
#pragma once

#include <string>

#include "graph/node.h"
#include "steppe/mcmc.h"

namespace steppe::mcmc {

// Returns the end of an error message, which names the op that makes the graph's first result NaN
// or infinite, and the parameters that this op depends on. The graph's first parameters must be the
// model's.
std::string explain_non_finite(const Model& model, const graph::Graph& graph,
                               const Tensors& arguments);

}  // namespace steppe::mcmc
