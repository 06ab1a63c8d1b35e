// A cell may join its input to its state, and multiply both by one matrix. Only the state's share
// has to wait for the step before. The same goes for its gradient.
#pragma once

#include "compile/hoist/hoist.h"
#include "graph/scan_parts.h"

namespace steppe::compile {

// The body, with each product cut in two of which a part would be worth moving out of the loop.
graph::Graph split_products(const graph::ScanParts& scan, const HoistingCosts& costs);

}  // namespace steppe::compile
