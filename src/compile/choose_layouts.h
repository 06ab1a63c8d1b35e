#pragma once

#include "graph/node.h"

namespace steppe::compile {

// Gives each connected set of ops that work in any order of their axes the one order in which
// least has to be transposed, at its borders and within it. `simplify` would undo some of that.
graph::Graph choose_layouts(const graph::Graph& graph);

}  // namespace steppe::compile
