#include "runtime/rehearsal.h"

#include <algorithm>
#include <mutex>
#include <utility>

#include "runtime/launch.h"

namespace steppe::runtime {
namespace {

std::optional<Rehearsal> current_rehearsal;
std::mutex planned_peak_mutex;
std::int64_t planned_peak = 0;

std::optional<system::Machine> machine_of(const Rehearsal& rehearsal) {
  std::optional<system::Machine> machine = rehearsal.machine;
  if (rehearsal.cache_bytes > 0) {
    if (!machine) machine = system::Machine({}, system::rates_of("avx512"));
    machine->cache_bytes = rehearsal.cache_bytes;
  }
  if (rehearsal.cycles_per_part > 0) {
    if (!machine) machine = system::machine();
    machine->rates.barrier *= rehearsal.cycles_per_part / machine->least_cycles_a_thread();
  }
  return machine;
}

}  // namespace

void set_rehearsal(const std::optional<Rehearsal>& rehearsal) {
  current_rehearsal = rehearsal;
  system::stand_in(std::nullopt);
  if (rehearsal) system::stand_in(machine_of(*rehearsal));
  invalidate_programs();
}

const std::optional<Rehearsal>& rehearsal() { return current_rehearsal; }

void note_planned_peak(std::int64_t bytes) {
  if (!current_rehearsal) return;
  const std::lock_guard lock(planned_peak_mutex);
  planned_peak = std::max(planned_peak, bytes);
}

std::int64_t take_planned_peak() {
  const std::lock_guard lock(planned_peak_mutex);
  return std::exchange(planned_peak, 0);
}

}  // namespace steppe::runtime
