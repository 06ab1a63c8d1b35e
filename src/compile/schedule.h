// The order in which a graph's nodes run, with element-wise ops fused into groups.
#pragma once

#include <vector>

#include "graph/node.h"

namespace steppe::compile {

// Each *entry* of a schedule is one node, or a chain: element-wise nodes of one shape that run as
// one kernel. Element-wise work runs as late as it can, next to its users. With `updates_last`, the
// chains that feed only the results come after every other kernel, so that they can write in place.
// So does a Scatter that only is a result, and its indices are computed as early as possible.
std::vector<Tensors> schedule(const graph::Graph& graph, bool updates_last);

}  // namespace steppe::compile
