// Plans programs for a stated machine. Tests so hold full-size models to a budget anywhere, and
// quickly, and have small programs divided as large ones would be.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "compile/program.h"
#include "system/machine.h"

namespace steppe::runtime {

struct PlanOverrides {
  // Unless 0, programs are planned for a cache of this size. Without a `machine`, all else is then
  // as on a usual one with AVX-512, whatever this one has.
  std::int64_t cache_bytes = 0;
  // Whether `launch` counts a program without running it. Its new results are then zeros.
  bool skips_runs = false;
  // In place of the least work that is worth a thread, unless 0. Barriers are priced to match.
  double cycles_per_part = 0;
  // See compile::Machine.
  bool fuse_everything = false;
  // The CPU leaves out the passes that weigh costs, so that a plan can be timed against none.
  bool unplanned = false;
  // Each step in a dump is followed by "  @" and what it uses, for the simulator in bench/cores/.
  // "3:64" is 64 bytes of b3. "7<3/1" says that a loop at depth 1 moves b7 through b3. An "s"
  // follows either if its elements lie with gaps.
  bool lists_uses = false;
  // Stands in for this one. The number of threads and the kernels are set apart from it.
  std::optional<system::Machine> machine;
};

// Applies to programs compiled from now on. Call it only while no other thread uses the engine.
void set_plan_overrides(const std::optional<PlanOverrides>& overrides);
const std::optional<PlanOverrides>& plan_overrides();

// Of the CPU's passes, those that the overrides leave. Without overrides, all of them.
std::vector<compile::Pass> with_overrides(std::vector<compile::Pass> passes);

void note_planned_peak(std::int64_t bytes);
// The most memory that one of the programs compiled since the last call needs.
std::int64_t take_planned_peak();

}  // namespace steppe::runtime
