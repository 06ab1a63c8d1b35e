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

// Rounds up to a pair of cache lines, which processors prefetch together, so that threads' areas
// share none.
std::int64_t whole_lines(std::int64_t bytes) { return (bytes + 127) / 128 * 128; }

Plan build(const Program& program, int threads) {
  const auto& overrides = runtime::plan_overrides();
  Builder builder(threads, /*unrolls_loops=*/!(overrides && overrides->unplanned));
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

// The CPU's own passes, in order. compile/passes.h and the other headers say what each one does.
std::vector<compile::Pass> passes_for(const compile::Target& target) {
  using namespace compile;
  const std::int64_t cache = target.cache_bytes;
  // Under memory pressure, the passes that gain time by storing more hold back.
  const bool saves_memory = target.memory_pressure > 0;
  HoistingCosts hoisting = HoistingCosts::of_cpu(system::rates());
  if (saves_memory) hoisting.enough_rows = 0;

  std::vector<Pass> passes{
      {"vectorize_maps", tidied(vectorize_maps, tile_bytes(cache))},
      {"find_slices", tidied(find_slices)},
      {"sort_partially", tidied(sort_partially)},
      {"halve_transforms", tidied(halve_transforms)},
      {"regroup_products", tidied(regroup_products)},
      {"skip_unfilled", tidied(skip_unfilled)},
      {"pack_alike", tidied(pack_alike)},
      {"read_as_stored", on_graph(read_as_stored)},
      {"choose_layouts", on_graph(choose_layouts)},
      {"recompute", on_graph(recompute, target)},
      {"fuse_rows", [target](const Program& program) { return fuse_rows(program, target); }},
      {"keep_in_blocks", on_graph(keep_in_blocks, saves_memory ? 0 : cache)},
      {"hoist", on_graph(hoist, hoisting)},
      {"prune", on_graph(prune)},
      {"fuse_addends", on_graph(fuse_addends)},
      {"band_windows", on_graph(band_windows, cache, target.threads)},
      {"fuse_masks", on_graph(fuse_masks)},
  };
  std::erase_if(passes, [&](const Pass& pass) {
    return (pass.name == "vectorize_maps" && saves_memory) ||
           (pass.name == "hoist" && target.memory_pressure >= kMaxMemoryPressure);
  });
  return passes;
}

class Cpu final : public runtime::Device {
 public:
  // With 0, as many threads as the pool has at the time.
  explicit Cpu(int threads) : threads_(threads) {}

  std::vector<compile::Pass> passes(int memory_pressure) const override {
    const compile::Target target{threads(), system::machine().cache_bytes, memory_pressure};
    return runtime::with_overrides(passes_for(runtime::with_overrides(target)));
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
