// What one step of a loop takes, by estimates for NVIDIA's cards. Others are taken to be alike.
// The figures come from counting instructions and from rough latencies. None was timed on a card.
#pragma once

#include "gpu/loops/tiling.h"

namespace steppe::gpu {

// Five trips to the card's cache in a row: a write, a count, a look at the count and two reads.
inline constexpr double kCyclesOfATeamBarrier = 2000;

// Of one team, where so many groups share each multiprocessor.
double cycles_in_kernel(const Stages& stages, const LoopTiling& tiling, std::int64_t together);
// At best, with a launch for each phase.
double cycles_as_launches(const graph::Graph& body, int phases, const Traits& traits);

}  // namespace steppe::gpu
