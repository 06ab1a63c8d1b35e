// Takes a loop's prints and assertions out into a second loop. Their token would otherwise tie each
// step to all rows of the one before, and keep the loop from being cut into row blocks.
#pragma once

#include <functional>

#include "graph/scan_parts.h"
#include "graph/trace_frame.h"

namespace steppe::graph {

// Gives the results of `loop`, which has no sums and whose last carries are the variables that
// `traced` writes. It calls `record` for each loop that this takes.
Tensors record_with_effects_after(const ScanParts& loop, const TracedBody& traced,
                                  const std::function<Tensors(const ScanParts&)>& record);

}  // namespace steppe::graph
