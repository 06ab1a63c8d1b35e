#include "runtime/plan_overrides.h"

#include <algorithm>
#include <mutex>
#include <utility>

#include "runtime/launch.h"

namespace steppe::runtime {
namespace {

std::optional<PlanOverrides> current_plan_overrides;
std::mutex planned_peak_mutex;
std::int64_t planned_peak = 0;

std::optional<system::Machine> machine_of(const PlanOverrides& overrides) {
  std::optional<system::Machine> machine = overrides.machine;
  if (overrides.cache_bytes > 0) {
    if (!machine) machine = system::Machine({}, system::rates_of("avx512"));
    machine->cache_bytes = overrides.cache_bytes;
  }
  if (overrides.cycles_per_part > 0) {
    if (!machine) machine = system::machine();
    machine->rates.barrier *= overrides.cycles_per_part / machine->least_cycles_a_thread();
  }
  return machine;
}

}  // namespace

void set_plan_overrides(const std::optional<PlanOverrides>& overrides) {
  current_plan_overrides = overrides;
  system::stand_in(std::nullopt);
  if (overrides) system::stand_in(machine_of(*overrides));
  invalidate_programs();
}

const std::optional<PlanOverrides>& plan_overrides() { return current_plan_overrides; }

compile::Target with_overrides(compile::Target target) {
  if (current_plan_overrides && current_plan_overrides->cost_model != nullptr)
    target.cost_model = current_plan_overrides->cost_model;
  return target;
}

std::vector<compile::Pass> with_overrides(std::vector<compile::Pass> passes) {
  if (current_plan_overrides && current_plan_overrides->unplanned) {
    std::erase_if(passes, [](const compile::Pass& pass) {
      return pass.name != "fuse_addends" && pass.name != "fuse_masks";
    });
  }
  return passes;
}

void note_planned_peak(std::int64_t bytes) {
  if (!current_plan_overrides) return;
  const std::lock_guard lock(planned_peak_mutex);
  planned_peak = std::max(planned_peak, bytes);
}

std::int64_t take_planned_peak() {
  const std::lock_guard lock(planned_peak_mutex);
  return std::exchange(planned_peak, 0);
}

}  // namespace steppe::runtime
