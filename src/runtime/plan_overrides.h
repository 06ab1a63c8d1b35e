// For tests and benchmarks: plans programs for a described machine instead of this one. Tests can
// so hold full-size models to a budget on any machine without running them, and have small programs
// divided as large ones would be.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "compile/program.h"
#include "compile/target.h"
#include "system/machine.h"

namespace steppe::runtime {

struct PlanOverrides {
  // Unless 0, programs are planned for a cache of this size. Without a `machine`, everything else
  // is then as on a typical machine with AVX-512.
  std::int64_t cache_bytes = 0;
  // Whether `launch` counts a program without running it. Its new results are then zeros.
  bool skips_runs = false;
  // Unless 0, the least work that is worth a thread. Barriers are priced to match.
  double cycles_per_part = 0;
  // Unless null, this decides what pays in place of the default model. It must outlive its use.
  const compile::CostModel* cost_model = nullptr;
  // The CPU leaves out the passes that weigh costs, so that a plan can be timed against the plain
  // program.
  bool unplanned = false;
  // Each step in a dump is followed by "  @" and the buffers that it uses, for the simulator of
  // many cores. "3:64" is 64 bytes of b3. "7<3/1" says that a loop at depth 1 moves b7 through b3.
  // An "s" follows either if its elements are not adjacent.
  bool lists_uses = false;
  // Stands in for this machine. The number of threads and the instruction set are still those of
  // steppe::config.
  std::optional<system::Machine> machine;
};

// Applies to programs compiled from now on. Call it only while no other thread uses the engine.
void set_plan_overrides(const std::optional<PlanOverrides>& overrides);
const std::optional<PlanOverrides>& plan_overrides();

// The target, with the overrides' cost model if they have one.
compile::Target with_overrides(compile::Target target);
// Of the CPU's passes, those that the overrides leave. Without overrides, all of them.
std::vector<compile::Pass> with_overrides(std::vector<compile::Pass> passes);

void note_planned_peak(std::int64_t bytes);
// The most memory that one of the programs compiled since the last call needs.
std::int64_t take_planned_peak();

}  // namespace steppe::runtime
