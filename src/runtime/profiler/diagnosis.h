// Turns a profile's measurements into findings: time in the steady state that is far above its
// floor. A kernel's floor follows from its layer's needs. The floor of the time between programs is
// zero.
#pragma once

#include <algorithm>

#include "graph/message.h"
#include "runtime/profiler/report.h"
#include "runtime/profiler/wording.h"

namespace steppe::runtime::profiler {

struct Diagnosis {
  explicit Diagnosis(const Report& given);

  // Keeps the finding, and returns true, if it has lost at least `least_share` of the steady state.
  bool add(double least_share, Finding finding);
  // Such as "61% of the steady state".
  std::string share(double seconds) const;
  // Empty if the report does not have that setting.
  std::string setting(const std::string& name) const;
  // The steady state's time in programs, whatever its phase.
  double computing() const;

  const Report& report;
  // The run's time without what it pays only once, which must not hide what each step pays.
  double steady_seconds;
  // What page faults on fresh memory cost. It is also part of the time of whatever touched the
  // memory, so a later finding subtracts it.
  double paging_seconds = 0;
  // The gains of the findings about floors. A setting can gain only on the time that is left.
  double above_floor_seconds = 0;
  std::vector<Finding> findings;
};

void find_kept_memory(Diagnosis& d);
void find_time_outside_programs(Diagnosis& d);
void find_work_above_floor(Diagnosis& d);
void find_slow_settings(Diagnosis& d);
void find_long_setup(Diagnosis& d);
void find_gpu_losses(Diagnosis& d);
void find_waiting_ranks(Diagnosis& d);

template <class Items, class Test>
double seconds_where(const Items& items, const Test& test) {
  double seconds = 0;
  for (const auto& item : items) seconds += test(item) ? item.seconds : 0;
  return seconds;
}

// The first item that passes the test, or null. A report's lists have the costliest first.
template <class Items, class Test>
const typename Items::value_type* costliest(const Items& items, const Test& test) {
  const auto found = std::find_if(items.begin(), items.end(), test);
  return found == items.end() ? nullptr : &*found;
}

}  // namespace steppe::runtime::profiler
