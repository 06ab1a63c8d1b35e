// The reference interpreter: one plain kernel after another, with nothing fused or reused.
#pragma once

#include "graph/array.h"
#include "graph/node.h"

namespace steppe::graph {

Arrays interpret(const Graph& graph, const Arrays& arguments);

}  // namespace steppe::graph
