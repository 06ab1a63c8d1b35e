// Each kernel's floor: the time that its needs (see needs.h) take on this machine.
#include <algorithm>

#include "runtime/profiler/needs.h"
#include "runtime/profiler/report.h"

namespace steppe::runtime::profiler {
namespace {

// A floor counts on another thread only if each gets this much work between two barriers. It is
// about ten times what the planner asks for, so that a small step is not held to the peak of many
// cores.
constexpr double kSecondsWorthAThread = 10e-6;
// A layer may start this many kernels of a kind in each run, at about this cost. Further starts are
// a loss. Both are estimates: a start takes 135 cycles (system/rates.cpp), and timing it as many.
constexpr double kStartsNeeded = 64, kSecondsToStart = 100e-9;
// A sampler's density may do this much arithmetic for each byte that it has to read. That is about
// 50 additions or 5 logarithms for each float64, an estimate that leaves room for a mixture model.
constexpr double kArithmeticPerByte = 6;

struct FunctionFacts {
  const Function* function = nullptr;
  double slowing_by_load = 1;
  // That of all its kernels.
  Need need;
  // Whether its element-wise ops count as work that has to be done.
  bool needs_arithmetic = false;
};

// The factor by which other processes slowed a function's runs. Threads that wait for each other
// lose more than the profiled thread waits, which shows in the mean run against the quicker ones.
double slowing_by_load(const Report& report, const Function& function) {
  const double waiting = std::min(report.machine.waited_seconds / report.seconds, 0.95);
  std::vector<double> runs;
  for (const StepSample& sample : function.samples) runs.push_back(sample.seconds);
  std::ranges::sort(runs);
  const double mean = function.seconds / static_cast<double>(function.runs);
  const bool is_disturbed = waiting > 0.05 && runs.size() >= 8;
  return std::max(1 / (1 - waiting), is_disturbed ? mean / runs[runs.size() / 8] : 1.0);
}

// In a neural network, the work is products, and whatever lies between them need only be read and
// written. In a density or a simulation, element-wise arithmetic is the work itself.
bool runs_a_network(const Report& report) {
  return std::ranges::any_of(report.kernels, [](const Kernel& k) {
    return k.is_steady &&
           (k.flops > 0 || (k.is_backward && !k.layer.empty() && !is_source_line(k.layer)));
  });
}

// In element-wise ops on float32 vectors.
double arithmetic_of(const Kernel& kernel, const FunctionFacts& facts, const Machine& machine) {
  // A small recurrence takes one value after another, whatever the width of the vectors.
  if (kernel.is_whole_loop && (facts.needs_arithmetic || kernel.flops > 0))
    return kernel.elements * machine.lanes;
  if (!facts.needs_arithmetic || kernel.flops > 0) return 0;
  const double allowed = kArithmeticPerByte * facts.need.bytes;
  const double share_needed = facts.function->is_repeated && facts.need.arithmetic > allowed
                                  ? allowed / facts.need.arithmetic
                                  : 1;
  // Such programs mostly compute in float64, which has half the lanes, and on operands in the
  // second-level cache, which halves the rate again.
  return 4 * share_needed * kernel.need.arithmetic;
}

// The measured copy may be faster than memory, if it stays in a large shared cache. Where memory is
// short, it is not measured at all.
double bandwidth_of(const Machine& machine) {
  const double usual = machine.cached_bytes_per_second / kCacheOverMemory;
  return machine.bytes_per_second > 0 ? std::min(machine.bytes_per_second, usual) : usual;
}

// With all threads at work.
double work_seconds(const Kernel& kernel, const FunctionFacts& facts, const Machine& machine) {
  const double own_peak = machine.peak(kernel.precision);
  const double usual_peak = machine.peak("float32") / (facts.function->is_repeated ? 2 : 1);
  return std::max({kernel.flops > 0 ? kernel.flops / (own_peak > 0 ? own_peak : usual_peak)
                                    : kernel.need.flops / usual_peak,
                   kernel.need.bytes / bandwidth_of(machine),
                   arithmetic_of(kernel, facts, machine) / machine.elements_per_second});
}

double floor_of(const Kernel& kernel, const FunctionFacts& facts, const Machine& machine) {
  const double threads = std::min(machine.threads, machine.usable_cpus);
  const double on_one_thread = threads * work_seconds(kernel, facts, machine);
  const double useful_threads =
      std::max(1.0, on_one_thread / kernel.barriers / kSecondsWorthAThread);
  const double starts =
      facts.needs_arithmetic && kernel.is_in_loop
          ? kernel.calls
          : std::min(kernel.calls, kStartsNeeded * static_cast<double>(facts.function->runs));
  return facts.slowing_by_load * (on_one_thread + starts * kSecondsToStart) /
         std::min(threads, kernel.concurrency * useful_threads);
}

}  // namespace

void set_floors(Report& report) {
  if (report.machine.cached_bytes_per_second == 0) return;
  const bool is_network = runs_a_network(report);
  std::map<std::string_view, FunctionFacts> functions;
  for (const Function& function : report.functions) {
    if (function.runs > 0)
      functions[function.name] = {.function = &function,
                                  .slowing_by_load = slowing_by_load(report, function),
                                  .needs_arithmetic = function.is_repeated || !is_network};
  }
  for (const Kernel& kernel : report.kernels) {
    if (const auto found = functions.find(kernel.function); found != functions.end())
      found->second.need.add(kernel.need, 1);
  }
  for (Kernel& kernel : report.kernels) {
    const auto found = functions.find(kernel.function);
    // The time of all_reduce is spent waiting for other ranks, which has findings of its own.
    if (found == functions.end() || kernel.calls == 0 || kernel.name == "all_reduce") continue;
    kernel.floor = std::min(kernel.seconds, floor_of(kernel, found->second, report.machine));
  }
}

}  // namespace steppe::runtime::profiler
