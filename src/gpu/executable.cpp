#include "gpu/executable.h"

#include <algorithm>
#include <cstring>

#include "gpu/bad_indices.h"
#include "gpu/executor.h"
#include "graph/message.h"
#include "graph/state_lock.h"
#include "runtime/memory_limit.h"

namespace steppe::gpu {
namespace {

using runtime::Storages;

class GpuExecutable final : public runtime::Executable {
 public:
  GpuExecutable(DeviceContext& context, const graph::Graph& graph, std::vector<int> in_place,
                Plan plan)
      : context_(context),
        parameters_(graph::specs_of(graph.parameters)),
        results_(graph::specs_of(graph.results)),
        in_place_(std::move(in_place)),
        plan_(std::move(plan)) {
    if (plan_.sources.empty()) return;
    graph::run_unlocked([&] {
      const DeviceContext::Lock lock(context_);
      kernels_ = context_.kernels_for(std::exchange(plan_.sources, {}));
    });
  }

  void run(std::span<const std::byte* const> parameters, std::span<std::byte* const> results,
           runtime::StepTimes times) const override {
    Storages given, made;
    for (std::size_t i = 0; i < parameters.size(); ++i) {
      given.push_back(std::make_shared<graph::Storage>(parameters_[i].bytes()));
      std::memcpy(given[i]->data(), parameters[i], given[i]->bytes());
    }
    for (const TensorSpec& spec : results_)
      made.push_back(std::make_shared<graph::Storage>(spec.bytes()));
    run_on(given, made, times, runtime::Errors::Now);
    for (std::size_t i = 0; i < results.size(); ++i)
      std::memcpy(results[i], made[i]->data(), made[i]->bytes());
  }

  void run_on(const Storages& parameters, const Storages& results, runtime::StepTimes times,
              runtime::Errors errors) const override {
    graph::check_interrupt();
    DeviceContext::Lock lock(context_);
    // The vector's memory is reused between runs. It is moved out during a run, because a signal
    // handler may run another program.
    thread_local std::vector<Address> spare;
    std::vector<Address> slots = std::move(spare);
    context_.begin_run();
    DeviceContext::Workspace workspace;
    try {
      slots.assign({{}, status_of_this_thread(context_)});
      bind(parameters, results, slots);
      // The workspace is taken last, because binding may have to free a larger one that another
      // program left.
      workspace = context_.take_workspace(plan_.pieces);
      slots[lowering::kWorkspaceSlot] = workspace[0].address();
      for (std::size_t i = 1; i < plan_.pieces.size(); ++i) slots.push_back(workspace[i].address());
      queue(lock, slots, times);
    } catch (...) {
      end(std::move(workspace));
      // Reports an earlier bad index now, or its status would stop some later program.
      finish();
      throw;
    }
    end(std::move(workspace));
    spare = std::move(slots);
    if (errors == runtime::Errors::Now) finish();
    for (const auto& result : results) result->set_newest(graph::Storage::Newest::Mirror);
  }

  void fill(graph::Storage& storage, std::int64_t rows,
            const runtime::RowWriter& write) const override {
    const DeviceContext::Lock lock(context_);
    context_.fill(storage, rows, write);
  }

  void finish() const override {
    if (!plan_.checks_indices) return;
    const DeviceContext::Lock lock(context_);
    throw_if_a_check_failed(context_);
  }

  bool is_on_host() const override { return false; }
  std::span<const runtime::StepInfo> steps() const override { return plan_.infos; }
  runtime::Work work() const override { return plan_.work; }
  std::int64_t workspace_bytes() const override { return plan_.workspace_bytes; }
  std::vector<runtime::TensorUse> workspace_tensors() const override { return plan_.fullest; }

  std::string dump() const override {
    return graph::message(
        "program on ", context_.traits().name, ": ", parameters_.size(), " parameters from b1, ",
        results_.size(), " results\nworkspace: ", plan_.workspace_bytes,
        " bytes\nwork: ", plan_.work.launches, " launches, ", plan_.work.product_flops,
        " FLOPs in products\nlargest at the peak:", runtime::list_largest(plan_.fullest), "\n",
        plan_.text);
  }

 private:
  // Appends the addresses of the parameters and results to `slots`. Kernels always update a
  // variable in place, so if its old value must survive, they are given a copy.
  void bind(const Storages& parameters, const Storages& results,
            std::vector<Address>& slots) const {
    for (const auto& parameter : parameters) slots.push_back(context_.read(*parameter));
    for (std::size_t i = 0; i < results.size(); ++i) {
      const Address room = context_.room(*results[i]);
      if (in_place_[i] == compile::kNoParameter) {
        slots.push_back(room);
        continue;
      }
      const Address old = std::exchange(slots[kFirstArgumentSlot + in_place_[i]], room);
      if (old != room && results[i]->bytes() > 0)
        context_.driver().copy(old, room, results[i]->bytes());
    }
  }

  void queue(DeviceContext::Lock& lock, std::span<const Address> slots,
             runtime::StepTimes times) const {
    const bool may_record =
        context_.traits().can_record && times.empty() && plan_.work.launches > 1;
    const auto recording = may_record ? recordings_.find(context_, slots) : nullptr;
    Executor(context_, lock, plan_, kernels_, slots, times, recording.get()).run();
  }

  void end(DeviceContext::Workspace workspace) const {
    context_.keep_workspace(std::move(workspace));
    context_.end_run();
  }

  DeviceContext& context_;
  std::vector<TensorSpec> parameters_, results_;
  std::vector<int> in_place_;
  Plan plan_;
  std::vector<Handle> kernels_;
  // Guarded by the DeviceContext's lock.
  mutable Recordings recordings_;
};

}  // namespace

std::shared_ptr<const runtime::Executable> make_executable(DeviceContext& context,
                                                           const graph::Graph& graph,
                                                           std::vector<int> in_place, Plan plan) {
  return std::make_shared<GpuExecutable>(context, graph, std::move(in_place), std::move(plan));
}

}  // namespace steppe::gpu
