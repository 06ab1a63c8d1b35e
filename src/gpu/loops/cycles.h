// A cost model for one step of a loop, in cycles of an NVIDIA GPU. Other GPUs are assumed to be
// alike. The figures come from counting instructions and from rough latencies. None was timed on a
// GPU.
#pragma once

#include "gpu/loops/tiling.h"

namespace steppe::gpu {

// Five dependent trips to the L2 cache: a write, an increment of the counter, a poll of it, and two
// reads.
inline constexpr double kCyclesOfATeamBarrier = 2000;

// One step of one team, when `together` groups share each multiprocessor.
double cycles_in_kernel(const Stages& stages, const LoopTiling& tiling, std::int64_t together);
// The best case for one step as separate launches, one for each phase.
double cycles_as_launches(const graph::Graph& body, int phases, const Traits& traits);

}  // namespace steppe::gpu
