// The CPU as a device: its passes, and its executables.
#include "runtime/device.h"

#include <algorithm>
#include <map>

#include "compile/band_windows.h"
#include "compile/choose_layouts.h"
#include "compile/hoist/hoist.h"
#include "compile/pack/pack_alike.h"
#include "compile/passes.h"
#include "compile/quantised/read_as_stored.h"
#include "compile/rows/keep_in_blocks.h"
#include "compile/tiling.h"
#include "cpu/builder.h"
#include "cpu/fenced_workspace.h"
#include "graph/message.h"
#include "graph/state_lock.h"
#include "runtime/memory_limit.h"
#include "runtime/plan_overrides.h"
#include "runtime/thread_pool.h"
#include "runtime/workspace.h"
#include "steppe/config.h"
#include "system/machine.h"

namespace steppe {
namespace cpu {
namespace {

using compile::Program;
using graph::message;

std::int64_t whole_lines(std::int64_t bytes) { return (bytes + 127) / 128 * 128; }

Plan build(const Program& program, int threads) {
  Builder builder(threads);
  const auto argument = [&](const Tensor& value) {
    return builder.at_slot(builder.new_slot(), value.dtype(),
                           graph::Layout::c_order(value.shape()));
  };
  std::vector<Place> parameters;
  std::vector<Sink> sinks;
  for (const Tensor& parameter : program.graph.parameters)
    parameters.push_back(argument(parameter));
  for (std::size_t i = 0; i < program.graph.results.size(); ++i) {
    const int updated = program.updates[i];
    sinks.push_back({argument(program.graph.results[i]),
                     updated == compile::kNoParameter ? Sink::Mode::Write : Sink::Mode::Overwrite,
                     updated});
  }
  builder.lower(program.graph, parameters, sinks);
  return builder.finish();
}

// The workspace holds the shared buffers, and then an area for each thread.
class CpuExecutable final : public runtime::Executable {
 public:
  CpuExecutable(const Program& program, int threads)
      : plan_(build(program, threads)),
        parameter_count_(program.graph.parameters.size()),
        result_count_(program.graph.results.size()),
        scratch_offset_(whole_lines(plan_.slot_count * std::int64_t{sizeof(Slot)})),
        area_bytes_(scratch_offset_ + whole_lines(plan_.scratch_bytes)) {}

  void run(std::span<const std::byte* const> parameters, std::span<std::byte* const> results,
           runtime::StepTimes times) const override {
    const runtime::Workspace workspace(workspace_bytes());
    const runtime::FlushDenormals flush;
    run_steps(workspace.data(), parameters, results, times, /*interruptible=*/true);
  }

  void run_in(std::byte* workspace, std::span<const std::byte* const> parameters,
              std::span<std::byte* const> results, runtime::StepTimes times) const override {
    run_steps(workspace, parameters, results, times, /*interruptible=*/false);
  }

  std::span<const runtime::StepInfo> steps() const override { return plan_.infos; }
  int threads() const override { return plan_.threads; }
  runtime::Work work() const override { return plan_.work; }

  std::int64_t workspace_bytes() const override {
    return whole_lines(plan_.shared_bytes) + plan_.threads * area_bytes_;
  }

  std::vector<runtime::TensorUse> workspace_tensors() const override { return plan_.fullest; }

  std::string dump() const override {
    std::string text = message(
        "program: ", parameter_count_, " parameters from b0, ", result_count_, " results from b",
        parameter_count_, "\nworkspace: ", plan_.shared_bytes, " bytes shared, ", area_bytes_,
        " for each of ", plan_.threads, " threads\nwork: ", work().product_flops,
        " FLOPs in products, ", work().elements,
        " other elements\nlargest at the peak:", runtime::list_largest(plan_.fullest), "\n");
    return text + plan_.text;
  }

 private:
  void run_steps(std::byte* workspace, std::span<const std::byte* const> parameters,
                 std::span<std::byte* const> results, runtime::StepTimes times,
                 bool interruptible) const {
    Run run{plan_.locations.data(),
            plan_.slot_count,
            workspace + whole_lines(plan_.shared_bytes),
            area_bytes_,
            scratch_offset_,
            times.empty() ? nullptr : times.data(),
            plan_.infos.size()};
#ifdef STEPPE_FENCE_BUFFERS
    const FencedWorkspace fenced(plan_, run);
    workspace = fenced.shared();
#endif
    const Frame frame(run, 0);
    // Steps never write through the slots of constants and parameters.
    const auto writable = [](const void* address) {
      return static_cast<std::byte*>(const_cast<void*>(address));
    };
    frame.slot(kSharedSlot).address = workspace;
    frame.slot(kConstantSlot).address = writable(plan_.constants.data());
    frame.slot(kLookaheadSlot).lookahead = nullptr;
    int slot = kFirstArgumentSlot;
    for (const std::byte* parameter : parameters) frame.slot(slot++).address = writable(parameter);
    for (std::byte* result : results) frame.slot(slot++).address = result;

    const runtime::PoolShare share;
    const Steps& steps = plan_.steps;
    std::size_t i = 0;
    try {
      for (; i < steps.size(); ++i) {
        if (interruptible && i <= plan_.first_write) graph::check_interrupt();
        frame.run(*steps[i]);
      }
    } catch (...) {
      for (auto undo = plan_.undos.rbegin(); undo != plan_.undos.rend(); ++undo) {
        if (undo->first <= steps[i]->number) frame.run(undo->second);
      }
      if (run.interruption) std::rethrow_exception(run.interruption);
      throw;
    }
  }

  Plan plan_;
  std::size_t parameter_count_, result_count_;
  std::int64_t scratch_offset_, area_bytes_;
};

class Cpu final : public runtime::Device {
 public:
  // With 0, as many threads as the pool has at the time.
  explicit Cpu(int threads) : threads_(threads) {}

  std::vector<compile::Pass> passes(int memory_pressure) const override {
    const compile::Pass fuse_addends{
        "fuse_addends", [](const Program& p) { return compile::fuse_addends(p.graph); }};
    const compile::Pass fuse_masks{"fuse_masks",
                                   [](const Program& p) { return compile::fuse_masks(p.graph); }};
    if (runtime::plan_overrides() && runtime::plan_overrides()->unplanned)
      return {fuse_addends, fuse_masks};
    compile::Machine machine{threads(), system::machine().cache_bytes, memory_pressure};
    machine.fuse_everything =
        runtime::plan_overrides() && runtime::plan_overrides()->fuse_everything;
    return {
        {"vectorize_maps",
         [machine](const Program& p) {
           // A loop needs less memory.
           if (machine.memory_pressure > 0) return p.graph;
           const double most_bytes = compile::tile_bytes(machine.cache_bytes);
           return compile::tidied_after(
               [&](const graph::Graph& g) { return compile::vectorize_maps(g, most_bytes); },
               p.graph);
         }},
        {"find_slices",
         [](const Program& p) { return compile::tidied_after(compile::find_slices, p.graph); }},
        {"sort_partially",
         [](const Program& p) { return compile::tidied_after(compile::sort_partially, p.graph); }},
        {"halve_transforms",
         [](const Program& p) {
           return compile::tidied_after(compile::halve_transforms, p.graph);
         }},
        {"regroup_products",
         [](const Program& p) {
           return compile::tidied_after(compile::regroup_products, p.graph);
         }},
        {"skip_unfilled",
         [](const Program& p) { return compile::tidied_after(compile::skip_unfilled, p.graph); }},
        {"pack_alike",
         [](const Program& p) { return compile::tidied_after(compile::pack_alike, p.graph); }},
        {"read_as_stored", [](const Program& p) { return compile::read_as_stored(p.graph); }},
        {"choose_layouts", [](const Program& p) { return compile::choose_layouts(p.graph); }},
        {"recompute", [machine](const Program& p) { return compile::recompute(p.graph, machine); }},
        {"fuse_rows", [machine](const Program& p) { return compile::fuse_rows(p, machine); }},
        {"keep_in_blocks",
         [machine](const Program& p) {
           return compile::keep_in_blocks(p.graph,
                                          machine.memory_pressure == 0 ? machine.cache_bytes : 0);
         }},
        {"hoist",
         [memory_pressure](const Program& p) {
           // Its stacks take memory, those of products most.
           auto costs = compile::HoistingCosts::of_cpu(system::rates());
           if (memory_pressure > 0) costs.enough_rows = 0;
           return memory_pressure < compile::kMaxMemoryPressure ? compile::hoist(p.graph, costs)
                                                                : p.graph;
         }},
        {"prune", [](const Program& p) { return compile::prune(p.graph); }},
        fuse_addends,
        {"band_windows",
         [machine](const Program& p) {
           return compile::band_windows(p.graph, machine.cache_bytes, machine.threads);
         }},
        fuse_masks};
  }

  std::shared_ptr<const runtime::Executable> load(const Program& program) const override {
    return std::make_shared<CpuExecutable>(program, threads());
  }

 private:
  int threads() const { return threads_ > 0 ? threads_ : config::threads(); }

  int threads_;
};

}  // namespace
}  // namespace cpu

const runtime::Device& runtime::cpu_device() {
  static const auto* const device = new cpu::Cpu(0);
  return *device;
}

const runtime::Device& runtime::cpu_cores(int count) {
  const graph::StateLock lock;
  static auto* const devices = new std::map<int, cpu::Cpu>;
  return devices->try_emplace(count, count).first->second;
}

}  // namespace steppe
