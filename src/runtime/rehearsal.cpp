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
  if (rehearsal.cache_bytes == 0) return rehearsal.machine;
  system::Machine machine =
      rehearsal.machine.value_or(system::Machine({}, system::rates_of("avx512")));
  machine.cache_bytes = rehearsal.cache_bytes;
  return machine;
}

}  // namespace

void set_rehearsal(const std::optional<Rehearsal>& rehearsal) {
  current_rehearsal = rehearsal;
  system::stand_in(rehearsal ? machine_of(*rehearsal) : std::nullopt);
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
