// A float32 sum rounds at each addition, and with similar terms the errors pile up. So a long sum
// now and then spills its running value into a float64 total, and restarts from zero.
#pragma once

#include <cstddef>
#include <cstdint>

namespace steppe::cpu {

// This many consecutive additions of similar terms lose at most 1.2e-4 of their sum. A longer sum
// spills.
inline constexpr std::int64_t kMostAdditions = 4096;
// The additions between two spills, where a spill costs next to nothing.
inline constexpr std::int64_t kAdditionsPerSpill = 256;

// Adds `count` adjacent floats to as many doubles, and sets the floats to zero.
void spill(std::byte* running, std::byte* totals, std::int64_t count);
// Adds the doubles back into the floats.
void unspill(std::byte* running, const std::byte* totals, std::int64_t count);

}  // namespace steppe::cpu
