// Plans programs for a stated machine. Tests so hold full-size models to a budget anywhere, and
// quickly, and have small programs divided as large ones would be.
#pragma once

#include <cstdint>
#include <optional>

namespace steppe::runtime {

struct Rehearsal {
  // Programs are planned for a cache of this size, whatever this machine has, unless 0.
  std::int64_t cache_bytes = 0;
  // Whether `launch` counts a program without running it. Its new results are then zeros.
  bool skips_runs = false;
  // In place of the least work that is worth a thread, unless 0.
  double cycles_per_part = 0;
  // See compile::Machine.
  bool fuse_everything = false;
  // The CPU leaves out the passes that weigh costs, so that a plan can be timed against none.
  bool unplanned = false;
};

// Applies to programs compiled from now on. Call it only while no other thread uses the engine.
void set_rehearsal(const std::optional<Rehearsal>& rehearsal);
const std::optional<Rehearsal>& rehearsal();

void note_planned_peak(std::int64_t bytes);
// The most memory that one of the programs compiled since the last call needs.
std::int64_t take_planned_peak();

}  // namespace steppe::runtime
