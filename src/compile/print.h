// Graphs as text.
#pragma once

#include <string>

#include "graph/node.h"

namespace steppe::compile {

// One line a node, with bodies indented under theirs.
std::string print(const graph::Graph& graph);

}  // namespace steppe::compile
