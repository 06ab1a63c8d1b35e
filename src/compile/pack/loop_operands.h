// Moves the stacking and unstacking of packs from a loop's body to before and after the loop.
#pragma once

#include "graph/scan_parts.h"

namespace steppe::compile {

// Records the loop so that packs cross its boundary whole. Carries, xs or invariants that the body
// stacks become one operand, and ys or sums that are slices of one value become one result. Returns
// the counterparts of the original loop's results.
Tensors record_with_packed_operands(const graph::ScanParts& scan);

}  // namespace steppe::compile
