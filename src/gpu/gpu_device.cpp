// A GPU as a runtime::Device: its list of passes, and how it loads a program.
#include "gpu/gpu_device.h"

#include <algorithm>
#include <map>

#include "compile/hoist/hoist.h"
#include "compile/passes.h"
#include "gpu/builder.h"
#include "gpu/executable.h"
#include "gpu/passes/passes.h"
#include "graph/state_lock.h"
#include "runtime/plan_overrides.h"
#include "system/launcher.h"

namespace steppe {
namespace gpu {
namespace {

using compile::Program;

// The unit of the sizes that the passes plan for. Tests make it small, so that small programs are
// divided as large ones would be.
std::int64_t megabyte() {
  const auto& overrides = runtime::plan_overrides();
  return overrides && overrides->cache_bytes > 0 ? overrides->cache_bytes : std::int64_t{1} << 20;
}

// Whether programs are only planned and counted. They then need no compiled kernels, and are held
// to the GPU's whole memory.
bool only_plans() { return runtime::plan_overrides() && runtime::plan_overrides()->skips_runs; }

// The target for which `fuse_rows` plans. By data sheets, a product with a result of 256 MB takes
// far longer than the launches of its row block.
compile::Target target_for_blocks(int memory_pressure) {
  if (runtime::plan_overrides() && runtime::plan_overrides()->cost_model != nullptr)
    return {.cache_bytes = megabyte(), .cost_model = runtime::plan_overrides()->cost_model};
  const std::int64_t largest_product = 256 * megabyte() >> memory_pressure;
  return {.cache_bytes = 2 * largest_product, .only_bounds_memory = true};
}

class Gpu final : public runtime::Device {
 public:
  explicit Gpu(std::unique_ptr<Driver> driver) : context_(*new DeviceContext(std::move(driver))) {}

  DeviceContext& context() const { return context_; }
  std::string name() const override { return context_.traits().name; }
  std::string model() const override { return context_.traits().model; }
  // Values that a program does not use can be evicted, so all that the pool holds counts as
  // available.
  std::int64_t memory_bytes() const override {
    std::int64_t bytes = context_.traits().memory_bytes;
    if (only_plans()) return bytes;
    graph::run_unlocked([&] {
      const DeviceContext::Lock lock(context_);
      bytes = context_.pool().capacity();
    });
    return bytes;
  }
  bool stores_residuals() const override { return true; }
  void wait() const override {
    const DeviceContext::Lock lock(context_);
    context_.drain();
  }

  std::vector<compile::Pass> passes(int memory_pressure) const override {
    const compile::Target target{.cache_bytes = 4 * megabyte(),
                                 .memory_pressure = memory_pressure,
                                 .only_bounds_memory = true};
    using compile::on_graph;
    const Traits& traits = context_.traits();
    std::vector<compile::Pass> passes{
        {"decompose", on_graph(decompose)},
        {"hoist", on_graph(compile::hoist, compile::HoistingCosts::of_gpu())},
        {"simplify", on_graph(compile::simplify)},
        {"prune", on_graph(compile::prune)},
        {"sweep_scores", on_graph(sweep_scores, traits)},
        {"stack_loop_products", on_graph(stack_loop_products)},
        {"take_convolutions", on_graph(take_convolutions, traits)},
        {"recompute", on_graph(compile::recompute, target)},
        {"fuse_rows",
         [memory_pressure](const Program& p) {
           return compile::fuse_rows(p, target_for_blocks(memory_pressure));
         }},
        {"split_maps", on_graph(split_maps)},
        {"arrange_operands", on_graph(arrange_operands, traits)},
        {"expand", on_graph(expand, traits)},
        {"fuse_epilogues", on_graph(fuse_epilogues, traits)}};
    // Hoisting stacks values for all steps of a loop, which takes memory.
    if (memory_pressure >= compile::kMaxMemoryPressure) passes.erase(passes.begin() + 1);
    return passes;
  }

  std::shared_ptr<const runtime::Executable> load(const Program& program) const override {
    std::vector<int> in_place;
    for (const int updated : program.updates)
      in_place.push_back(std::ranges::count(in_place, updated) == 0 ? updated
                                                                    : compile::kNoParameter);
    Builder builder(context_.traits());
    Places parameters;
    for (const Tensor& parameter : program.graph.parameters)
      parameters.push_back(
          builder.argument(parameter.spec(), std::ranges::count(in_place, parameters.size()) > 0));
    std::vector<Sink> sinks;
    for (std::size_t i = 0; i < in_place.size(); ++i) {
      sinks.push_back(in_place[i] != compile::kNoParameter
                          ? Sink{parameters[in_place[i]], Sink::Mode::Overwrite, in_place[i]}
                          : Sink{builder.argument(program.graph.results[i].spec(), false)});
    }
    builder.lower(program.graph, parameters, sinks);
    Plan plan = builder.finish();
    if (only_plans()) plan.sources.clear();
    return make_executable(context_, program.graph, std::move(in_place), std::move(plan));
  }

 private:
  DeviceContext& context_;
};

}  // namespace

DeviceContext* context_of(const runtime::Device& device) {
  const auto* const gpu = dynamic_cast<const Gpu*>(&device);
  return gpu != nullptr ? &gpu->context() : nullptr;
}

}  // namespace gpu

const runtime::Device& runtime::gpu_device(const std::string& kind, int index) {
  const graph::StateLock lock;
  static auto* const opened = new std::map<std::pair<std::string, int>, const Device*>;
  if (const auto found = opened->find({kind, index}); found != opened->end()) return *found->second;
  // A GPU that was opened without a number may be the one that is now asked for by number.
  for (const auto& [choice, device] : *opened) {
    if (device->name() == kind + ":" + std::to_string(index)) return *device;
  }
  const gpu::DeviceChoice choice{index, system::launch().local_rank};
  const Device* device =
      new gpu::Gpu(kind == "cuda" ? gpu::open_cuda(choice) : gpu::open_opencl(choice));
  return *((*opened)[{kind, index}] = device);
}

}  // namespace steppe
