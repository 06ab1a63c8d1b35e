// A recurrent cell may concatenate its input and its state, and multiply them by one matrix. Only
// the state's part of that product has to wait for the step before. The same holds for its
// gradient.
#pragma once

#include "compile/hoist/hoist.h"
#include "graph/scan_parts.h"

namespace steppe::compile {

// The loop's body, with each product split of which a part is worth moving out of the loop.
graph::Graph split_products(const graph::ScanParts& scan, const HoistingCosts& costs);

}  // namespace steppe::compile
