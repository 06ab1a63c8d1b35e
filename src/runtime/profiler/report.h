// All that a profile holds. docs/profiling.md describes its JSON form.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "runtime/gpu_account.h"
#include "runtime/profiler/host.h"
#include "runtime/profiler/need.h"
#include "steppe/dtype.h"
#include "steppe/profile.h"
#include "system/world.h"

namespace steppe::runtime::profiler {

inline constexpr int kPhaseCount = static_cast<int>(Phase::Host) + 1;
// What happens this often is part of a loop, and so of the steady state.
inline constexpr std::int64_t kRunsOfALoop = 3;

struct ByPhase {
  std::array<double, kPhaseCount> seconds{};

  double& operator[](Phase phase) { return seconds[static_cast<int>(phase)]; }
  double operator[](Phase phase) const { return seconds[static_cast<int>(phase)]; }
};

// One callback, one source of batches, and so on.
struct Activity {
  Phase phase;
  std::string name;
  std::int64_t count = 0;
  double seconds = 0;
};

struct Explanation {
  std::string cause;
  std::string remedy;
  std::int64_t count = 0;
};

struct StepSample {
  double seconds;
  std::int64_t rows;
  std::int64_t engine_bytes;
  std::int64_t resident_bytes;
};

// All the programs that ran under one name.
struct Function {
  std::string name;
  // The arguments' specs in its costliest program.
  std::string arguments;
  // The phase of its first run.
  Phase phase = Phase::Compute;
  bool is_traced = false;
  bool assigns = false;
  // Whether its results are meant to pile up, as those of `predict` are.
  bool collects = false;
  // Whether a sampler runs it, on several threads at once.
  bool is_repeated = false;
  // False for the initialisers, and for what ran only once or twice outside the main loop.
  bool is_steady = true;
  std::int64_t runs = 0;
  // The lengths of its first argument, added up.
  std::int64_t rows = 0;
  double seconds = 0;
  std::int64_t traces = 0;
  std::int64_t compilations = 0;
  // The time of the first few traces and compilations, which any function needs, and of the rest.
  double setup_seconds = 0;
  double repeated_setup_seconds = 0;
  // The most frequent reason for tracing it again, and for running it untraced.
  Explanation retraced, untraced;
  // Evenly spaced over its runs.
  std::vector<StepSample> samples;
};

// All calls of one kind of kernel in one function, for one pass of one layer or line.
struct Kernel {
  std::string function;
  std::string layer;
  bool is_backward = false;
  std::string name;
  // The dtype of a product's operands. Empty for other kernels.
  std::string precision;
  // Whether some of it runs one element at a time.
  bool is_plain = false;
  double seconds = 0;
  // The work that it did, as runtime::Work counts it.
  double flops = 0;
  double elements = 0;
  double bytes = 0;
  double memory_bytes = 0;
  // Its share of its layer's needs.
  Need need;
  // Whether a program for a GPU left it to the host.
  bool is_on_host = false;
  // Whether its function belongs to the steady state.
  bool is_steady = true;
  // Whether it is a whole `scan` or `while`, compiled as one kernel.
  bool is_whole_loop = false;
  // Whether it is part of the body of a `scan` or `while`.
  bool is_in_loop = false;
  // For a fused element-wise kernel, the layer's costliest op. It may be empty.
  std::string op;
  // The source line that recorded its op, or that made its layer. It may be empty.
  std::string site;
  double calls = 0;
  // How often the threads waited for each other: after each call, or once for all its row blocks.
  double barriers = 0;
  // How many copies of its program ran at once, as a sampler's chains do.
  double concurrency = 1;
  // The least time that its work needs here, under the run's load. 0 where that is unknown.
  double floor = 0;
};

// A line of the caller's code at which the sampling timer found the thread.
struct Line {
  Phase phase;
  std::string site;
  std::string callee;
  LineKind kind;
  double seconds = 0;
  // In how many different gaps between programs it was seen, since it last made a variable.
  std::int64_t visits = 0;
  bool makes_variables = false;

  bool is_in_loop() const { return visits >= kRunsOfALoop; }
};

// Tensors of one origin and spec that were alive together.
struct Holding {
  // "variables", "results", "workspace" or "other".
  std::string kind;
  std::string name;
  std::string spec;
  std::int64_t count = 0;
  std::int64_t bytes = 0;
};

struct Memory {
  std::int64_t resident_start = 0;
  std::int64_t resident_peak = 0;
  // Tensors and the workspace.
  std::int64_t engine_peak = 0;
  double peak_time = 0;
  std::vector<Holding> alive;
  // The kind of result whose live copies took the most memory.
  Holding most_kept;
};

struct Interval {
  ByPhase phases;
  std::int64_t resident_bytes = 0;
  std::int64_t engine_bytes = 0;
};

struct Event {
  Phase phase;
  std::string name;
  double start;
  double seconds;
};

// Rates are 0 until a profile stops.
struct Machine {
  int threads = 0;
  int usable_cpus = 0;
  int usable_cores = 0;
  std::map<std::string, double> peak_flops;
  // The best instruction set's rate over that of the one in use.
  double best_isa_gain = 1;
  double bytes_per_second = 0;
  // The bandwidth for memory that is touched for the first time.
  double fresh_bytes_per_second = 0;
  // Taken between steps, by probe_core_speed. They tell a slow minute from a slow step.
  std::vector<double> core_speeds;
  // CPUs' worth of time that went to other processes, or to other guests of the same host.
  double other_load = 0;
  // How long the profiled thread was ready to run, but had no CPU.
  double waited_seconds = 0;
  double system_seconds = 0;
  // The float32 peak, scaled by the ratios in system/rates.cpp. For all threads together.
  double elements_per_second = 0;
  double cached_bytes_per_second = 0;
  // Of float32, in a vector.
  int lanes = 1;

  double peak(const std::string& precision) const {
    const auto found = peak_flops.find(precision);
    return found == peak_flops.end() ? 0 : found->second;
  }
};

struct Report {
  std::vector<std::string> command;
  std::string language;
  std::string outcome;
  double started_at = 0;
  double seconds = 0;
  std::map<std::string, std::string> setting;
  Machine machine;
  ByPhase phases;
  // These four have the costliest first.
  std::vector<Activity> activities;
  std::vector<Function> functions;
  std::vector<Kernel> kernels;
  std::vector<Line> lines;
  Memory memory;
  double interval_seconds = 0;
  std::vector<Interval> timeline;
  std::vector<Event> events;
  std::vector<Finding> findings;
  // Empty for a process that is alone.
  std::vector<system::RankAccount> ranks;
  // Since the first step.
  GpuTotals<std::int64_t> gpu;

  bool uses_gpu() const { return gpu.busy_nanoseconds > 0; }
  double gpu_busy_seconds() const { return static_cast<double>(gpu.busy_nanoseconds) / 1e9; }
  // Start-up, tracing and compiling do not count.
  double gpu_idle_seconds() const {
    const double setup = phases[Phase::Startup] + phases[Phase::Tracing] + phases[Phase::Compiling];
    return std::max(0.0, seconds - setup - gpu_busy_seconds());
  }
};

// Does nothing until the machine's limits have been measured.
void set_floors(Report& report);
std::vector<Finding> diagnose(const Report& report);
std::string summarise(const Report& report);
std::string to_json(const Report& report);

}  // namespace steppe::runtime::profiler
