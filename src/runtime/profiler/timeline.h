// A run over time, in bounded memory. Times are seconds since it began.
#pragma once

#include "runtime/profiler/report.h"

namespace steppe::runtime::profiler {

class Timeline {
 public:
  void add_time(Phase phase, double start, double end);
  void add_memory(double time, std::int64_t resident_bytes, std::int64_t engine_bytes);
  // The first events are all kept. Of the later ones, only the longest are.
  void add_event(Phase phase, std::string_view name, double start, double seconds);

  void write(Report& report) const;

 private:
  std::size_t interval_at(double time);

  double interval_seconds_ = 0.002;
  std::vector<Interval> intervals_;
  std::vector<Event> events_;
  double shortest_event_ = 0;
};

}  // namespace steppe::runtime::profiler
