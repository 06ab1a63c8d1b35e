// How the engine tells the running profilers what it does.
#pragma once

#include <chrono>
#include <functional>
#include <memory>
#include <vector>

#include "graph/storage.h"
#include "runtime/device.h"
#include "runtime/profiler/subject.h"
#include "steppe/profile.h"

namespace steppe::runtime::profiler {

class Recorder;

// A monotonic time, in seconds.
inline double now() {
  return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count();
}

// A forked child has none of its parent's recorders.
std::unique_ptr<Recorder> start_recorder(const ProfileOptions& options);
void stop_recorder(const Recorder& recorder);
// Calls `use` while nothing else can reach any recorder.
void exclusively(const std::function<void()>& use);

using TimedRun = std::function<void(StepTimes)>;

// Runs the current subject's program once, and times its steps if that costs little.
void measure_run(const std::shared_ptr<const Executable>& executable, const TimedRun& run);

// Counts the storage as a result of the current subject for as long as it exists.
void charge_result(graph::Storage& result, const std::string* label, const TensorSpec& spec);

// Measures a program that one thread runs so often that only a few of the runs can be timed.
class LoopMeter {
 public:
  LoopMeter(std::shared_ptr<const Executable> executable, std::string_view name);
  ~LoopMeter();
  LoopMeter(const LoopMeter&) = delete;
  LoopMeter& operator=(const LoopMeter&) = delete;

  template <class Run>
  void operator()(const Run& run) {
    ++uncounted_ < period_ ? run({}) : measure(std::cref(run));
  }

 private:
  void measure(const TimedRun& run);
  void report(StepTimes times, double sample_seconds);

  std::shared_ptr<const Executable> executable_;
  Subject subject_;
  std::vector<StepTime> times_;
  std::int64_t uncounted_ = 0, period_ = 1, measured_ = 0;
  double run_seconds_ = 0;
};

}  // namespace steppe::runtime::profiler
