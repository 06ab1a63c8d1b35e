// The order in which a graph's nodes run, with element-wise ops fused into groups.
#pragma once

#include <vector>

#include "graph/node.h"

namespace steppe::compile {

// Each entry is one node, or element-wise nodes of one shape that run as one kernel, in order.
// Element-wise work runs as late as it can, next to what uses it. With `updates_last`, all of it
// that feeds only the results comes after every other kernel, so that it can write in place.
// So does a Scatter that nothing uses, and its indices are ready as early as they can be.
std::vector<Tensors> schedule(const graph::Graph& graph, bool updates_last);

}  // namespace steppe::compile
