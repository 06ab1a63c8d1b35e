// Copies as nodes of the graph. They are element-wise, and so share a kernel with their neighbours.
#pragma once

#include "gpu/place.h"

namespace steppe::gpu {

// Inserts a copy before each result, and each operand of a Concat or Pad, that no kernel can write
// directly to its destination.
graph::Graph with_copies(const graph::Graph& graph, const lowering::Sinks& sinks);

}  // namespace steppe::gpu
