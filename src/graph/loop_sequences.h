// Finds the sequences that a loop reads or writes by indexing with its counter.
#pragma once

#include "graph/scan_parts.h"

namespace steppe::graph {

// Records a Scan whose invariants have been hoisted, and gives its results. Blocks that the body
// reads from an invariant become xs. Blocks that it writes into a carry, which it never reads,
// become ys. Both need positions that are known beforehand, evenly spaced and in range.
Tensors record_with_sequences(const ScanParts& scan);

}  // namespace steppe::graph
