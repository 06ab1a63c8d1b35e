// Moves the stacking and unstacking of packs from a loop's body to before and after the loop.
#pragma once

#include "graph/scan_parts.h"

namespace steppe::compile {

// Records the loop with one carry, x or invariant in place of those that its body stacks, and one
// y or sum in place of the slices of one value. Gives the results of the loop as it was.
Tensors record_with_packed_operands(const graph::ScanParts& scan);

}  // namespace steppe::compile
