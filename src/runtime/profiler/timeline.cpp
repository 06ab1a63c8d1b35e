#include "runtime/profiler/timeline.h"

#include <algorithm>

namespace steppe::runtime::profiler {
namespace {

constexpr std::size_t kMostIntervals = 512;
constexpr std::size_t kMostEvents = 8000;
constexpr std::size_t kFirstEvents = 2000;

void merge(Interval& into, const Interval& other) {
  for (int i = 0; i < kPhaseCount; ++i) into.phases.seconds[i] += other.phases.seconds[i];
  into.resident_bytes = std::max(into.resident_bytes, other.resident_bytes);
  into.engine_bytes = std::max(into.engine_bytes, other.engine_bytes);
}

}  // namespace

std::size_t Timeline::interval_at(double time) {
  while (time >= interval_seconds_ * kMostIntervals) {
    std::vector<Interval> halved((intervals_.size() + 1) / 2);
    for (std::size_t i = 0; i < intervals_.size(); ++i) merge(halved[i / 2], intervals_[i]);
    intervals_ = std::move(halved);
    interval_seconds_ *= 2;
  }
  const auto index = static_cast<std::size_t>(time / interval_seconds_);
  if (index >= intervals_.size()) intervals_.resize(index + 1);
  return index;
}

void Timeline::add_time(Phase phase, double start, double end) {
  if (end <= start) return;
  const std::size_t last = interval_at(end);
  for (std::size_t i = interval_at(start); i <= last; ++i) {
    const double until = i == last ? end : static_cast<double>(i + 1) * interval_seconds_;
    intervals_[i].phases[phase] += std::max(0.0, until - start);
    start = until;
  }
}

void Timeline::add_memory(double time, std::int64_t resident_bytes, std::int64_t engine_bytes) {
  const std::size_t index = interval_at(time);
  merge(intervals_[index], {{}, resident_bytes, engine_bytes});
}

void Timeline::add_event(Phase phase, std::string_view name, double start, double seconds) {
  while (events_.size() == kMostEvents) {
    shortest_event_ = std::max(1e-6, 2 * shortest_event_);
    events_.erase(
        std::remove_if(events_.begin() + kFirstEvents, events_.end(),
                       [&](const Event& event) { return event.seconds < shortest_event_; }),
        events_.end());
  }
  if (seconds >= shortest_event_) events_.push_back({phase, std::string(name), start, seconds});
}

void Timeline::write(Report& report) const {
  report.interval_seconds = interval_seconds_;
  report.events = events_;
  report.timeline = intervals_;
  // An interval without a reading of the memory repeats the last reading.
  Interval known{{}, report.memory.resident_start};
  for (Interval& interval : report.timeline) {
    if (interval.resident_bytes > 0) known = interval;
    interval.resident_bytes = known.resident_bytes;
    interval.engine_bytes = known.engine_bytes;
  }
}

}  // namespace steppe::runtime::profiler
