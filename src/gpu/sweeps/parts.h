// Few rows with a long other side, as when a few queries attend to an image, would leave the GPU
// idle. So that side is split into parts, each for one group, and their totals are then joined
// (flash decoding).
#pragma once

#include "gpu/sweeps/tiling.h"

namespace steppe::gpu {

// The number of parts, which is usually 1.
std::int64_t parts_for(const Sweep& sweep, const Tiling& tiling, const Traits& traits);

// A graph that computes the sweep's results from its partial totals, which have a leading axis for
// the parts.
graph::Graph join_of_parts(const Sweep& sweep, std::int64_t parts);

}  // namespace steppe::gpu
