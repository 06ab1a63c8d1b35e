// Canonicalises loops, so that the many spellings of one loop give one graph. This happens before
// differentiation, so their gradients are the same too.
#pragma once

#include "graph/scan_parts.h"

namespace steppe::graph {

// Records a Scan or a While, and gives its results, after these changes:
//  - a carry that never changes is an invariant, and what needs only invariants is hoisted;
//  - with `fixes_steps`, a While whose condition reads only counters is a Scan, and a counter in a
//    part of the condition gives it a limit;
//  - what a Scan reads at a counter is one of its xs, and what it writes there one of its ys.
Tensors record_loop(ScanParts loop, bool fixes_steps);

}  // namespace steppe::graph
