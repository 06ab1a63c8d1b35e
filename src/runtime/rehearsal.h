// Counts what programs would cost on a stated machine, so that tests can hold full-size models to
// a budget anywhere, and quickly.
#pragma once

#include <cstdint>
#include <optional>

namespace steppe::runtime {

struct Rehearsal {
  // Programs are planned for a cache of this size, whatever this machine has.
  std::int64_t cache_bytes = 0;
  // Whether `launch` counts a program without running it. Its new results are then zeros.
  bool skips_runs = false;
};

// Applies to programs compiled from now on. Call it only while no other thread uses the engine.
void set_rehearsal(const std::optional<Rehearsal>& rehearsal);
const std::optional<Rehearsal>& rehearsal();

void note_planned_peak(std::int64_t bytes);
// The most memory that one of the programs compiled since the last call needs.
std::int64_t take_planned_peak();

}  // namespace steppe::runtime
