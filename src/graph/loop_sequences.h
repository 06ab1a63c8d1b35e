// Finds the sequences that a loop reads or writes by indexing with its counter.
#pragma once

#include "graph/scan_parts.h"

namespace steppe::graph {

// Records a Scan whose invariants have been hoisted, and gives its results. The blocks that it
// takes from an invariant become xs, and those that it puts into a carry that it never reads become
// ys, if their places are known beforehand, evenly spaced and in range.
Tensors record_with_sequences(const ScanParts& scan);

}  // namespace steppe::graph
