#include "runtime/launch.h"

#include <algorithm>
#include <atomic>
#include <cstring>
#ifdef __GLIBC__
#include <malloc.h>
#endif

#include "compile/passes.h"
#include "compile/print.h"
#include "graph/interpreter.h"
#include "graph/traverse.h"
#include "runtime/gpu_account.h"
#include "runtime/memory_limit.h"
#include "runtime/numerics_check.h"
#include "runtime/plan_overrides.h"
#include "runtime/profiler/hooks.h"
#include "runtime/profiler/needs.h"
#include "steppe/config.h"
#include "system/library.h"

namespace steppe {
namespace runtime {
namespace {

std::atomic<bool> use_reference = false;
std::atomic<std::uint64_t> version = 0;

std::atomic<bool>& is_tf32_allowed() {
  static std::atomic<bool> on = system::is_switched_on("STEPPE_ALLOW_TF32");
  return on;
}

// Guarded by the BriefLock.
struct Tally {
  config::Counters counters;
  std::shared_ptr<const Executable> last;
};

Tally& tally() {
  static auto* const instance = new Tally;
  return *instance;
}

class Interpreted final : public Executable {
 public:
  explicit Interpreted(graph::Graph graph) : graph_(std::move(graph)) {}

  void run(std::span<const std::byte* const> parameters, std::span<std::byte* const> results,
           StepTimes /*times*/) const override {
    graph::check_interrupt();
    graph::Arrays arguments;
    for (std::size_t i = 0; i < parameters.size(); ++i)
      arguments.push_back(graph::Array::copy_of(graph_.parameters[i].spec(), parameters[i]));
    const graph::Arrays outputs = graph::interpret(graph_, arguments);
    for (std::size_t i = 0; i < results.size(); ++i) {
      std::memcpy(results[i], outputs[i].data(), outputs[i].spec.bytes());
    }
  }

  Work work() const override { return {}; }
  std::int64_t workspace_bytes() const override { return 0; }
  std::vector<TensorUse> workspace_tensors() const override { return {}; }
  std::string dump() const override { return compile::print(graph_); }

 private:
  graph::Graph graph_;
};

std::shared_ptr<const Executable> last_executable() {
  const graph::BriefLock lock;
  return tally().last;
}

void clear_new_results(const Storages& parameters, const Storages& results) {
  for (const auto& result : results) {
    if (std::find(parameters.begin(), parameters.end(), result) == parameters.end())
      std::fill_n(result->data_to_overwrite(), result->bytes(), std::byte{0});
  }
}

// glibc keeps the pages of the nodes that compiling has freed, and tensors will not reuse them. So
// they are returned to the system, unless they are only a few MB (the limit is an estimate of
// that), when it would only slow the next compilation.
void return_heap([[maybe_unused]] std::uint64_t nodes_made) {
#ifdef __GLIBC__
  constexpr std::uint64_t kManyNodes = 10'000;
  if (nodes_made >= kManyNodes) malloc_trim(0);
#endif
}

std::shared_ptr<const Executable> compile_to_fit(const ProgramMaker& make, const Device& device) {
  if (use_reference) return std::make_shared<Interpreted>(make().graph);
  const std::int64_t limit = memory_limit_on(device);
  std::shared_ptr<const Executable> leanest;
  for (int memory_pressure = 0; memory_pressure <= compile::kMaxMemoryPressure; ++memory_pressure) {
    compile::Program program = compile::run_passes(make(), compile::common_passes());
    std::shared_ptr<const Executable> executable;
    try {
      program = compile::run_passes(std::move(program), device.passes(memory_pressure));
      executable = profiler::with_needs(device.load(program), program.graph);
    } catch (const MemoryError&) {
      // A tensor is too large for one of the device's buffers, but its smaller blocks may not be.
      if (memory_pressure == compile::kMaxMemoryPressure && !leanest) throw;
      continue;
    }
    if (const auto need = memory_need(program, *executable); need <= limit) {
      note_planned_peak(need);
      return executable;
    }
    if (!leanest || executable->workspace_bytes() < leanest->workspace_bytes())
      leanest = executable;
  }
  refuse_for_memory(make(), *leanest, device, limit);
}

}  // namespace

std::shared_ptr<const Executable> compile_program(const ProgramMaker& make, const Device& device) {
  const ProfileSpan span(Phase::Compiling, profiler::current_subject().name);
  {
    const graph::BriefLock lock;
    ++tally().counters.programs_compiled;
  }
  const std::uint64_t first_node = graph::next_node_id();
  std::shared_ptr<const Executable> compiled = compile_to_fit(make, device);
  return_heap(graph::next_node_id() - first_node);
  return config::check_numerics() ? with_numerics_check(make(), compiled, device) : compiled;
}

std::shared_ptr<const Executable> load_planned(
    const std::function<std::optional<compile::Program>()>& plan, const Device& device) {
  const ProfileSpan span(Phase::Compiling, profiler::current_subject().name);
  const std::optional<compile::Program> program = plan();
  if (!program) return nullptr;
  std::shared_ptr<const Executable> executable =
      profiler::with_needs(device.load(*program), program->graph);
  const std::int64_t need = memory_need(*program, *executable);
  if (need > memory_limit_on(device)) return nullptr;
  note_planned_peak(need);
  const graph::BriefLock lock;
  ++tally().counters.programs_compiled;
  return executable;
}

std::uint64_t settings_version() { return version; }
void invalidate_programs() { ++version; }

void launch(const std::shared_ptr<const Executable>& executable, const Storages& parameters,
            const Storages& results, Errors errors) {
  const auto run_once = [&](StepTimes times) {
    executable->run_on(parameters, results, times, errors);
  };
  const auto run = [&] {
    if (plan_overrides() && plan_overrides()->skips_runs)
      return clear_new_results(parameters, results);
    is_profiling() ? profiler::measure_run(executable, std::cref(run_once)) : run_once({});
  };
  graph::run_unlocked(std::cref(run));
  count_runs(executable, 1);
}

void count_runs(const std::shared_ptr<const Executable>& executable, std::int64_t runs) {
  const Work work = executable->work();
  const graph::BriefLock lock;
  tally().counters.programs_run += runs;
  tally().counters.product_flops += runs * work.product_flops;
  tally().counters.elements += runs * work.elements;
  tally().counters.bytes += runs * work.bytes;
  tally().counters.memory_bytes += runs * work.memory_bytes;
  tally().counters.launches += runs * work.launches;
  tally().last = executable;
}

void count_launch() {
  const graph::BriefLock lock;
  ++tally().counters.launches;
}

void count_trace() {
  const graph::BriefLock lock;
  ++tally().counters.traces;
}

}  // namespace runtime

bool config::reference_mode() { return runtime::use_reference; }

void config::set_reference_mode(bool on) {
  if (runtime::use_reference.exchange(on) != on) runtime::invalidate_programs();
}

bool config::allow_tf32() { return runtime::is_tf32_allowed(); }

void config::set_allow_tf32(bool on) {
  if (runtime::is_tf32_allowed().exchange(on) != on) runtime::invalidate_programs();
}

config::Counters config::counters() {
  const graph::BriefLock lock;
  Counters counters = runtime::tally().counters;
  const auto gpu = runtime::gpu_account.since({});
  counters.kernels_compiled = gpu.kernels_compiled;
  counters.graph_launches = gpu.replays;
  counters.device_allocations = gpu.allocations;
  counters.device_peak_bytes = gpu.peak_bytes;
  counters.device_waits = gpu.waits;
  counters.host_ops = gpu.host_ops;
  counters.uploaded_bytes = gpu.uploaded_bytes;
  counters.downloaded_bytes = gpu.downloaded_bytes;
  return counters;
}

std::string config::last_program() {
  const auto last = runtime::last_executable();
  return last ? last->dump() : "";
}

std::int64_t config::last_workspace_bytes() {
  const auto last = runtime::last_executable();
  return last ? last->workspace_bytes() : 0;
}

}  // namespace steppe
