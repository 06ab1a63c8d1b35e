// How many blocks a region gets, and how threads are grouped to run them.
#pragma once

#include <limits>

#include "compile/rows/region_costs.h"

namespace steppe::compile {

// Estimated times that differ by less than this share of the work count as a tie.
inline constexpr double kTie = 0.04;

struct Blocking {
  std::int64_t blocks = 1;
  Teams teams;

  // The most blocks that any one team runs.
  double rounds() const;
};

// The fastest blocking whose bytes_in_blocks are at most `most_bytes`. Two teams are always
// allowed, whatever they take.
Blocking choose_blocking(const RegionCosts& costs,
                         double most_bytes = std::numeric_limits<double>::infinity());

// The region's time with that blocking, to compare with `costs.unfused`.
double cycles_in_blocks(const RegionCosts& costs, const Blocking& blocking);
// The bytes that all teams hold at once: their blocks' values and their partial sums.
double bytes_in_blocks(const RegionCosts& costs, const Blocking& blocking);

}  // namespace steppe::compile
