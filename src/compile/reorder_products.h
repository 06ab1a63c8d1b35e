#pragma once

#include "graph/node.h"

namespace steppe::compile {

// Matrix chain ordering, in backward passes: computes (U V) W as U (V W) or (U W) V, where that
// takes far less work and nothing else needs U V. So LoRA's gradients never form the gradient of
// the merged weights.
graph::Graph reorder_products(const graph::Graph& graph);

}  // namespace steppe::compile
