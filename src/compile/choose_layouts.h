#pragma once

#include "graph/node.h"

namespace steppe::compile {

// Layout assignment. Many ops work with their axes in any order. Each connected set of such ops
// gets the one order in which the fewest elements have to be transposed, at its borders and within
// it. `simplify` would undo some of that, so it must not run afterwards.
graph::Graph choose_layouts(const graph::Graph& graph);

}  // namespace steppe::compile
