// Some of a sweep's values, such as masks, do not depend on the scores. Ordinary ops can compute
// those before the sweep.
#pragma once

#include "gpu/sweeps/sweep.h"

namespace steppe::gpu {

bool needs_no_scores(const Tensor& value);
bool is_random(const Tensor& value);

// Rearranges such a value as (batch..., own tiles, other tiles, rows, columns), with length 1 along
// the axes where it does not vary. The last row and column are repeated to fill the last tiles.
// `stored` gives the value of each Parameter.
Tensor in_tiles(const Tensor& value, const SweepAxes& axes, int rows, int columns,
                const graph::NodeMap<Tensor>& stored);

}  // namespace steppe::gpu
