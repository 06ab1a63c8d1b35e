// Writes a graph as it was recorded, before any pass.
#pragma once

#include "export/coding.h"
#include "graph/node.h"

namespace steppe::exporting {

// Leaves out the parameters, whose dtypes and shapes a reader knows.
void write_graph(const graph::Graph& graph, Encoder& out);

}  // namespace steppe::exporting
