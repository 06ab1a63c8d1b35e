// Some of a sweep's values need no scores, as masks do not. Ordinary ops can make them beforehand.
#pragma once

#include "gpu/sweeps/sweep.h"

namespace steppe::gpu {

bool needs_no_scores(const Tensor& value);
bool is_random(const Tensor& value);

// Such a value as (batch..., own tiles, other tiles, rows, columns), with length 1 where it does
// not vary. Its last row and column fill up the last tiles. `stored` has the value of each
// Parameter.
Tensor in_tiles(const Tensor& value, const SweepAxes& axes, int rows, int columns,
                const graph::NodeMap<Tensor>& stored);

}  // namespace steppe::gpu
