// Takes a loop's prints and assertions out into a second loop. Their token would otherwise tie each
// step to all rows of the one before, and keep the loop from being cut into row blocks.
#pragma once

#include <functional>

#include "graph/scan_parts.h"
#include "graph/trace_frame.h"

namespace steppe::graph {

// Records `loop`, as two loops where that is possible, and gives its results. The loop must have no
// sums, and its last carries must be the variables that `traced` writes. `record` is called to
// record each loop.
Tensors record_with_effects_after(const ScanParts& loop, const TracedBody& traced,
                                  const std::function<Tensors(const ScanParts&)>& record);

}  // namespace steppe::graph
