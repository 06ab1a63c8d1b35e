// A float32 rounds at each addition, and the errors of like terms pile up. So a long sum spills
// its running value into a float64 total now and then, and goes on from zero.
#pragma once

#include <cstddef>
#include <cstdint>

namespace steppe::cpu {

// So many additions in a row lose at most 1.2e-4 of a sum of like terms. A longer sum spills.
inline constexpr std::int64_t kMostAdditions = 4096;
// How often it does, where that costs next to nothing.
inline constexpr std::int64_t kAdditionsPerSpill = 256;

// Adds `count` adjacent floats to as many doubles, and leaves zeros.
void spill(std::byte* running, std::byte* totals, std::int64_t count);
// Adds the doubles back into the floats.
void unspill(std::byte* running, const std::byte* totals, std::int64_t count);

}  // namespace steppe::cpu
