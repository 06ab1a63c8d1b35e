// Few rows with a long other side, as when a few queries attend to an image, would leave the card
// idle. So several groups take a part of that side each, and their totals are then joined.
#pragma once

#include "gpu/sweeps/tiling.h"

namespace steppe::gpu {

// Mostly 1.
std::int64_t parts_for(const Sweep& sweep, const Tiling& tiling, const Traits& traits);

// The sweep's results from its totals' nodes, with a first axis for the parts.
graph::Graph join_of_parts(const Sweep& sweep, std::int64_t parts);

}  // namespace steppe::gpu
