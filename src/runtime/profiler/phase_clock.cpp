#include "runtime/profiler/phase_clock.h"

#include <utility>

#include "runtime/profiler/samples.h"

namespace steppe::runtime::profiler {
namespace {

constexpr std::size_t kMostActivities = 200;
constexpr std::size_t kMostLines = 2000;

// Whether an inner span's time is charged to the span around it. A callback that calls `predict` is
// charged for that too. Validation is charged for everything but its input and its callbacks.
bool absorbs(Phase outer, Phase inner) {
  if (inner == Phase::Tracing || inner == Phase::Compiling) return false;
  if (outer == Phase::Validation) return inner != Phase::Input && inner != Phase::Callbacks;
  return outer == Phase::Tracing || outer == Phase::Input || outer == Phase::Callbacks;
}

}  // namespace

PhaseClock::PhaseClock(Timeline& timeline, Moment start)
    : timeline_(timeline), last_(start), base_(&activity(Phase::Startup, "")) {
  charge(*base_, 0, start.time);
}

Activity& PhaseClock::activity(Phase phase, std::string_view name) {
  auto& named = activities_[static_cast<int>(phase)];
  if (const auto found = named.find(name); found != named.end()) return found->second;
  const std::string key(named.size() < kMostActivities ? name : kOthers);
  return named.try_emplace(key, Activity{phase, key}).first->second;
}

void PhaseClock::charge(Activity& to, double start, double end) {
  to.seconds += end - start;
  timeline_.add_time(to.phase, start, end);
}

void PhaseClock::advance(Moment now) {
  // While another thread runs the step, this thread's time counts as compute, whether it makes a
  // batch or waits.
  const double hidden =
      std::clamp(now.others_computed - last_.others_computed, 0.0, now.time - last_.time);
  if (hidden > 0 && charged().phase != Phase::Compute) {
    const auto validation = std::find_if(open_.begin(), open_.end(), [](const Open& span) {
      return span.charged->phase == Phase::Validation;
    });
    charge(validation != open_.end() ? *validation->charged : activity(Phase::Compute, ""),
           last_.time, last_.time + hidden);
    last_.time += hidden;
  }
  charge(charged(), last_.time, now.time);
  last_ = now;
}

void PhaseClock::open(std::uint64_t id, Phase phase, std::string_view name, Moment now) {
  advance(now);
  Activity& own = activity(phase, name);
  Activity& outer = charged();
  open_.push_back({id, &own, absorbs(outer.phase, phase) ? &outer : &own, now.time});
}

void PhaseClock::close(std::uint64_t id, Moment now) {
  const auto found =
      std::find_if(open_.begin(), open_.end(), [&](const Open& span) { return span.id == id; });
  if (found == open_.end()) return;
  advance(now);
  if (found->charged == found->own) ++found->own->count;
  timeline_.add_event(found->own->phase, found->own->name, found->start, now.time - found->start);
  open_.erase(found);
}

void PhaseClock::end_startup(Moment now) {
  if (!is_starting_up()) return;
  advance(now);
  timeline_.add_event(Phase::Startup, "", 0, now.time);
  base_ = &activity(Phase::Host, "");
}

Phase PhaseClock::host_phase() const {
  for (auto span = open_.rbegin(); span != open_.rend(); ++span) {
    const Phase phase = span->charged->phase;
    if (phase != Phase::Compute && phase != Phase::Compiling) return phase;
  }
  return base_->phase;
}

void PhaseClock::sample_line(std::string_view site, std::string_view callee, LineKind kind,
                             int ticks, std::int64_t runs, std::int64_t variables) {
  decltype(lines_)::key_type key{host_phase(), site, callee, kind};
  if (lines_.size() >= kMostLines && !lines_.contains(key)) key = {host_phase(), kOthers, "", kind};
  Seen& seen = lines_[key];
  // A line that builds a model also runs programs again and again. It is told from a loop by the
  // number of variables, which keeps growing.
  if (variables > seen.most_variables) {
    seen.most_variables = variables;
    seen.makes_variables = seen.ticks > 0;
    seen.visits = 0;
  }
  seen.ticks += ticks;
  if (std::exchange(seen.runs_when_last_seen, runs) != runs) ++seen.visits;
}

void PhaseClock::write(Report& report) const {
  for (const auto& named : activities_) {
    for (const auto& [name, own] : named) {
      report.phases[own.phase] += own.seconds;
      if (own.seconds > 0 && !name.empty()) report.activities.push_back(own);
    }
  }
  for (const Open& span : open_)
    report.events.push_back({span.own->phase, span.own->name, span.start, last_.time - span.start});
  for (const auto& [key, seen] : lines_) {
    const auto& [phase, site, callee, kind] = key;
    report.lines.push_back({phase, site, callee, kind,
                            static_cast<double>(seen.ticks) * kTickSeconds, seen.visits,
                            seen.makes_variables});
  }
  sort_costliest_first(report.activities);
  sort_costliest_first(report.lines);
}

}  // namespace steppe::runtime::profiler
