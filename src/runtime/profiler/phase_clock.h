// Gives each moment of one thread to exactly one activity, so that the phases add up.
#pragma once

#include <map>
#include <tuple>

#include "runtime/profiler/timeline.h"

namespace steppe::runtime::profiler {

struct Moment {
  double time = 0;
  // For how long, so far, other threads have been running programs.
  double others_computed = 0;
};

class PhaseClock {
 public:
  PhaseClock(Timeline& timeline, Moment start);

  void open(std::uint64_t id, Phase phase, std::string_view name, Moment now);
  // Does nothing for a span that began before the clock did.
  void close(std::uint64_t id, Moment now);
  void end_startup(Moment now);
  void advance(Moment now);

  bool is_starting_up() const { return base_->phase == Phase::Startup; }
  // The phase of the innermost span that is neither Compute nor Compiling.
  Phase host_phase() const;

  // `runs` counts the runs of programs so far, and `variables` the variables that exist.
  void sample_line(std::string_view site, std::string_view callee, LineKind kind, int ticks,
                   std::int64_t runs, std::int64_t variables);

  void write(Report& report) const;

 private:
  struct Open {
    std::uint64_t id;
    Activity* own;
    // Its own activity, or that of a span around it that absorbs it.
    Activity* charged;
    double start;
  };
  struct Seen {
    std::int64_t ticks = 0, visits = 0, runs_when_last_seen = -1, most_variables = 0;
    bool makes_variables = false;
  };

  Activity& activity(Phase phase, std::string_view name);
  Activity& charged() const { return open_.empty() ? *base_ : *open_.back().charged; }
  void charge(Activity& to, double start, double end);

  Timeline& timeline_;
  Moment last_;
  std::array<std::map<std::string, Activity, std::less<>>, kPhaseCount> activities_;
  // What is charged while no span is open: Startup, and then Host.
  Activity* base_;
  std::vector<Open> open_;
  std::map<std::tuple<Phase, std::string, std::string, LineKind>, Seen> lines_;
};

}  // namespace steppe::runtime::profiler
