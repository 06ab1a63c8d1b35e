#include "runtime/profiler/hooks.h"

#include <pthread.h>

#include <atomic>
#include <mutex>

#include "graph/labels.h"
#include "graph/where_recorded.h"
#include "runtime/profiler/limits.h"
#include "runtime/profiler/recorder.h"

namespace steppe {
namespace runtime::profiler {
namespace {

// The share of a program's time that timing its steps may take.
constexpr double kTimingBudget = 0.01;
// Estimates of what timing costs: two readings of the clock on a CPU, a wait for the card on a GPU,
// and a lock with a few look-ups to tell the recorders.
constexpr double kSecondsToTimeAStep = 60e-9;
constexpr double kSecondsToTimeALaunch = 20e-6;
constexpr double kSecondsToReport = 1e-6;
// A probe of the cores' speed takes 60 us, and so about 0.1% of the time.
constexpr double kSecondsBetweenProbes = 0.05;

// The running recorders, and what they share.
struct Registry {
  std::mutex mutex;
  std::vector<Recorder*> recorders;
  ResultLedger ledger;
  std::uint64_t spans = 0;
  double last_probe = 0;
};

std::atomic<int> recorder_count = 0;
// Open spans of Compute and Compiling, on all threads.
std::atomic<int> engine_spans = 0;
// The threads that have a LoopMeter, and how many this one has.
std::atomic<int> threads_in_loops = 0;
thread_local int loop_meters = 0;

void want_lines(int change) {
  graph::want_source_lines(change);
  graph::want_op_sites(change);
}

Registry& registry() {
  static Registry* instance = [] {
    pthread_atfork(nullptr, nullptr, [] {
      instance = new Registry;
      want_lines(-recorder_count.exchange(0));
    });
    return new Registry;
  }();
  return *instance;
}

// The clock is read under the lock, so that no recorder sees time go back.
template <class Tell>
void tell_recorders(const Tell& tell) {
  const std::lock_guard lock(registry().mutex);
  const double time = now();
  for (Recorder* recorder : registry().recorders) tell(*recorder, time);
}

double cost_of_timing(StepTimes times, bool is_on_host = true) {
  std::int64_t calls = 0;
  for (const StepTime& time : times) calls += time.calls;
  return static_cast<double>(calls) * (is_on_host ? kSecondsToTimeAStep : kSecondsToTimeALaunch);
}

void probe_if_due(double time) {
  {
    const std::lock_guard lock(registry().mutex);
    if (time - registry().last_probe < kSecondsBetweenProbes) return;
    registry().last_probe = time;
  }
  const double speed = probe_core_speed();
  tell_recorders([&](Recorder& recorder, double) { recorder.add_core_speed(speed); });
}

}  // namespace

std::unique_ptr<Recorder> start_recorder(const ProfileOptions& options) {
  const std::lock_guard lock(registry().mutex);
  auto recorder = std::make_unique<Recorder>(options, registry().ledger);
  registry().recorders.push_back(recorder.get());
  ++recorder_count;
  want_lines(1);
  return recorder;
}

void stop_recorder(const Recorder& recorder) {
  const std::lock_guard lock(registry().mutex);
  if (std::erase(registry().recorders, &recorder) == 0) return;
  --recorder_count;
  want_lines(-1);
}

void exclusively(const std::function<void()>& use) {
  const std::lock_guard lock(registry().mutex);
  use();
}

void measure_run(const std::shared_ptr<const Executable>& executable, const TimedRun& run) {
  // What is left of the budget. Steps are timed again once it is no longer overdrawn.
  thread_local double spare_seconds = 0;
  const Subject subject = current_subject();
  bool times_steps = spare_seconds >= 0;
  if (!times_steps) {
    tell_recorders([&](Recorder& recorder, double) {
      times_steps |= !recorder.functions().knows(*executable);
    });
  }
  std::vector<StepTime> times(times_steps ? executable->steps().size() * executable->threads() : 0);

  const ProfileSpan span(Phase::Compute, subject.name);
  const double start = now();
  run(times);
  const double end = now();
  const double seconds = end - start;
  spare_seconds = std::min(spare_seconds, 0.0) + kTimingBudget * seconds -
                  cost_of_timing(times, executable->is_on_host()) / executable->threads();
  tell_recorders([&](Recorder& recorder, double time) {
    recorder.add_runs({executable, subject, 1, seconds, times}, seconds, time);
  });
  probe_if_due(end);
}

void charge_result(graph::Storage& result, const std::string* label, const TensorSpec& spec) {
  const std::lock_guard lock(registry().mutex);
  if (const auto* entry = registry().ledger.charge(result, current_subject().name, label, spec)) {
    for (Recorder* recorder : registry().recorders) recorder->memory().after_charge(*entry);
  }
}

LoopMeter::LoopMeter(std::shared_ptr<const Executable> executable, std::string_view name)
    : executable_(std::move(executable)),
      subject_{.name = name, .is_traced = true, .is_repeated = true},
      times_(executable_->steps().size() * executable_->threads()) {
  if (loop_meters++ == 0) ++threads_in_loops;
}

LoopMeter::~LoopMeter() {
  if (uncounted_ > 0) report({}, 0);
  if (--loop_meters == 0) --threads_in_loops;
}

// Timing the steps slows a short run, so the measurements alternate: one times a whole run, and the
// next times its steps.
void LoopMeter::measure(const TimedRun& run) {
  if (measured_++ % 2 == 0) {
    const double start = now();
    run({});
    run_seconds_ = now() - start;
    return report({}, run_seconds_);
  }
  std::fill(times_.begin(), times_.end(), StepTime{});
  run(times_);
  report(times_, 0);
  period_ = static_cast<std::int64_t>((cost_of_timing(times_) + kSecondsToReport) /
                                      (kTimingBudget * std::max(run_seconds_, 1e-8)));
}

void LoopMeter::report(StepTimes times, double sample_seconds) {
  const std::int64_t count = std::exchange(uncounted_, 0);
  // Threads that run side by side share the time on the clock.
  const int concurrency = std::max(1, threads_in_loops.load());
  const double seconds = run_seconds_ * static_cast<double>(count) / concurrency;
  tell_recorders([&](Recorder& recorder, double time) {
    recorder.add_runs({executable_, subject_, count, seconds, times, concurrency}, sample_seconds,
                      time);
  });
}

}  // namespace runtime::profiler

namespace profiler = runtime::profiler;

bool is_profiling() { return profiler::recorder_count.load(std::memory_order_relaxed) > 0; }

ProfileSpan::ProfileSpan(Phase phase, std::string_view name) {
  if (!is_profiling()) return;
  profiler::tell_recorders([&](profiler::Recorder& recorder, double time) {
    if (id_ == 0) id_ = ++profiler::registry().spans;
    recorder.open(id_, phase, name, time);
  });
  is_engine_ = phase == Phase::Compute || phase == Phase::Compiling;
  if (is_engine_) ++profiler::engine_spans;
}

ProfileSpan::~ProfileSpan() {
  if (is_engine_) --profiler::engine_spans;
  if (id_ == 0) return;
  profiler::tell_recorders(
      [&](profiler::Recorder& recorder, double time) { recorder.close(id_, time); });
}

void profiler::note(Note what, std::string_view function, std::string_view cause,
                    std::string_view remedy) {
  if (!is_profiling()) return;
  profiler::tell_recorders([&](profiler::Recorder& recorder, double) {
    recorder.functions().note(what, function, cause, remedy);
  });
}

bool profiler::is_host_working() { return profiler::engine_spans == 0; }

void profiler::sample_line(std::string_view site, std::string_view callee, LineKind kind,
                           int ticks) {
  profiler::tell_recorders([&](profiler::Recorder& recorder, double time) {
    recorder.sample_line(site, callee, kind, ticks, time);
  });
}

}  // namespace steppe
