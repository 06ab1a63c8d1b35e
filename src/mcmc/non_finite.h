// Finding where a NaN or an infinity comes from.
#pragma once

#include <string>

#include "graph/node.h"
#include "steppe/mcmc.h"

namespace steppe::mcmc {

// The end of a sentence, which names the op from which the graph's first result is not finite, and
// the parameters behind that op. The graph's own first parameters are the model's.
std::string explain_non_finite(const Model& model, const graph::Graph& graph,
                               const Tensors& arguments);

}  // namespace steppe::mcmc
