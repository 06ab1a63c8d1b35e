// How many blocks a region gets, and how threads are grouped to run them.
#pragma once

#include <limits>

#include "compile/rows/region_costs.h"

namespace steppe::compile {

// Estimates that differ by less than this share of the work cannot be told apart.
inline constexpr double kTie = 0.04;

struct Blocking {
  std::int64_t blocks = 1;
  Teams teams;

  // The most blocks that a team runs.
  double rounds() const;
};

// The fastest of those whose bytes_in_blocks are at most `most_bytes`. Two teams may take more.
Blocking choose_blocking(const RegionCosts& costs,
                         double most_bytes = std::numeric_limits<double>::infinity());

// To compare with the survey's `unfused`.
double cycles_in_blocks(const RegionCosts& costs, const Blocking& blocking);
// What all teams hold at once: their blocks' values and their shares of the sums.
double bytes_in_blocks(const RegionCosts& costs, const Blocking& blocking);

}  // namespace steppe::compile
