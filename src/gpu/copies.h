// Copies as nodes of the graph. They are element-wise, and so share a kernel with their neighbours.
#pragma once

#include "gpu/place.h"

namespace steppe::gpu {

// Puts one before each result, and each part of a Concat or a Pad, that no kernel can write there.
graph::Graph with_copies(const graph::Graph& graph, const lowering::Sinks& sinks);

}  // namespace steppe::gpu
