// The finding about memory that grows with every step.
#include "graph/node.h"
#include "runtime/profiler/diagnosis.h"

namespace steppe::runtime::profiler {
namespace {

using graph::message;

// The growth over the last three quarters of a function's runs, extrapolated to all of them. It is
// 0 unless memory grew in each of those quarters, since caches that fill up are no leak.
double growth(const Function& function, std::int64_t StepSample::*bytes) {
  const std::vector<StepSample>& samples = function.samples;
  if (samples.size() < 16) return 0;
  const auto at = [&](std::size_t quarter) {
    const std::size_t position = (samples.size() - 1) * quarter / 4;
    return static_cast<double>(samples[position].*bytes);
  };
  const double grown = at(4) - at(1);
  for (std::size_t quarter = 1; quarter < 4; ++quarter) {
    if (at(quarter + 1) - at(quarter) < grown / 8) return 0;
  }
  return grown * 4 / 3;
}

}  // namespace

// A leak is reported however little time it has cost, since memory will run out in the end.
void find_kept_memory(Diagnosis& d) {
  // Estimates of what is beyond doubt. The process's memory also varies with its allocator.
  constexpr double kLeastKept = 8e6, kLeastGrowth = 24e6;
  const auto found = [&](double bytes, std::string cause) {
    const double rate = d.report.machine.fresh_bytes_per_second;
    d.paging_seconds = std::max(bytes / (rate > 0 ? rate : 1e9),
                                std::min(d.report.machine.system_seconds, d.steady_seconds));
    d.findings.push_back({"kept_outputs", d.paging_seconds, std::move(cause),
                          "Keep only what you need of each step, such as float(loss) or a running "
                          "sum, or write the rest to disk."});
  };
  const Holding& kept = d.report.memory.most_kept;
  const auto bytes = static_cast<double>(kept.bytes + kept.count * graph::kDataNodeBytes);
  const bool is_meant = costliest(d.report.functions, [&](const Function& f) {
                          return f.collects && kept.name.ends_with(f.name);
                        }) != nullptr;
  if (bytes >= kLeastKept && !is_meant) {
    return found(bytes, message("The loop keeps every step's outputs: ", count_text(kept.count),
                                " results of ", kept.name, ", each ", kept.spec, ", hold ",
                                size_text(bytes), " of memory."));
  }
  for (const Function& function : d.report.functions) {
    // Traces and programs take memory too, and have a finding of their own.
    if (function.collects || function.is_repeated || function.compilations > function.runs / 20 + 3)
      continue;
    const double in_engine = growth(function, &StepSample::engine_bytes);
    const double grown = std::max(in_engine, growth(function, &StepSample::resident_bytes));
    if (in_engine < kLeastKept && grown < kLeastGrowth) continue;
    return found(
        grown,
        message("The loop keeps something from every step: memory grows by ",
                size_text(grown / static_cast<double>(function.runs)), " with each run of ",
                function.name, ", ", size_text(grown), " in all, in ",
                in_engine > grown / 2 ? "tensors" : "arrays or objects outside the engine", "."));
  }
}

}  // namespace steppe::runtime::profiler
