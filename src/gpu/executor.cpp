#include "gpu/executor.h"

#include <algorithm>
#include <chrono>

#include "gpu/bad_indices.h"
#include "graph/primitive.h"
#include "graph/primitives/matrices.h"
#include "graph/state_lock.h"
#include "runtime/gpu_account.h"
#include "runtime/thread_pool.h"
#include "steppe/config.h"

namespace steppe::gpu {
namespace {

// Runs the node's reference kernel. The threads share a batch of matrices.
void compute_on_host(const graph::Node& node, const graph::Arrays& inputs,
                     const graph::Array& out) {
  if (!graph::is_on_matrices(node.op) || graph::is_fourier(node.op))
    return graph::primitive(node.op).reference(node, inputs, out);
  const graph::Array &a = inputs.front(), &b = inputs.back();
  const graph::MatrixBatch batch(
      node, {graph::Layout::c_order(a.spec.shape), graph::Layout::c_order(b.spec.shape)});
  const auto parts =
      static_cast<int>(std::clamp<std::int64_t>(batch.count(), 1, config::threads()));
  runtime::parallel(parts, [&](int part) {
    const runtime::Range own = runtime::share_of(batch.count(), part, parts);
    std::vector<std::byte> scratch(batch.scratch_bytes());
    batch.run(own.begin, own.end, a.data(), b.data(), out.data(), scratch.data());
  });
}

}  // namespace

Address Executor::address_of(const Operand& operand) const {
  const lowering::Location& location = plan_.locations[operand.buffer];
  Address address = slots_[location.slot];
  address.offset += location.offset + operand.offset;
  for (const Move& move : operand.moves) address.offset += steps_taken_[move.depth] * move.stride;
  return address;
}

// Downloads a flag or a count. After a failed index check the value is garbage, on which a loop
// might never end, so that failure is thrown here.
void Executor::read_control(const Operand& operand, std::span<std::byte> value) {
  context_.download(address_of(operand), value.data(), std::ssize(value));
  if (plan_.checks_indices) throw_if_a_check_failed(context_);
}

bool Executor::read_flag(const Operand& flag) {
  std::byte value{};
  read_control(flag, {&value, 1});
  return value != std::byte{0};
}

void Executor::let_host_interrupt() {
  if (!is_writing_ && !is_recording_) lock_.pause_for(graph::check_interrupt);
}

void Executor::run(std::span<const Step> steps) {
  while (!steps.empty()) {
    const std::size_t count = std::ranges::find_if(steps, &Step::reads_back) - steps.begin();
    count == 0 ? run(steps[0]) : run_stretch(steps.first(count));
    steps = steps.subspan(std::max<std::size_t>(count, 1));
  }
}

void Executor::run_stretch(std::span<const Step> steps) {
  const auto run_each = [&] {
    Recording* const outer = std::exchange(recording_, nullptr);
    for (const Step& step : steps) run(step);
    recording_ = outer;
  };
  const bool is_one_launch = steps.size() == 1 && !std::holds_alternative<Loop>(steps[0].action);
  if (recording_ == nullptr || is_one_launch) return run_each();
  const auto [entry, is_new] = recording_->stretches.try_emplace(steps[0].number);
  if (is_new) return run_each();
  if (entry->second == 0) {
    is_recording_ = true;
    entry->second = context_.driver().record(run_each);
    is_recording_ = false;
  }
  context_.driver().replay(entry->second);
  context_.note_work();
  ++runtime::gpu_account.replays;
}

void Executor::run(const Step& step) {
  if (plan_.infos[step.number].parent == runtime::StepInfo::kNoParent)
    is_writing_ = &step >= plan_.steps.data() + plan_.first_write;
  const auto perform_it = [&] {
    std::visit([&](const auto& action) { perform(action); }, step.action);
  };
  if (times_.empty()) return perform_it();
  const auto start = std::chrono::steady_clock::now();
  perform_it();
  context_.driver().finish();
  times_[step.number].nanoseconds +=
      std::chrono::nanoseconds(std::chrono::steady_clock::now() - start).count();
  ++times_[step.number].calls;
}

void Executor::perform(const Launch& launch) {
  addresses_.clear();
  for (const Operand& pointer : launch.pointers) addresses_.push_back(address_of(pointer));
  context_.driver().launch(
      {kernels_[launch.kernel], launch.grid, addresses_, launch.words, launch.is_wide});
  context_.note_work();
}

void Executor::perform(const CallOfLibrary& step) {
  std::array<Address, 4> addresses;
  for (std::size_t i = 0; i < step.operands.size(); ++i)
    addresses.at(i) = address_of(step.operands[i]);
  step.call->queue(std::span(addresses).first(step.operands.size()));
  context_.note_work();
}

void Executor::perform(const Loop& loop) {
  // Only the body of a While without stacks is recorded, since it has the same addresses in every
  // step.
  Recording* const outer =
      std::exchange(recording_, loop.first && !loop.has_stacks ? recording_ : nullptr);
  std::array<std::byte, sizeof(std::int64_t)> given{};
  if (loop.steps.has_count()) read_control(*loop.first, given);
  const std::int64_t total = loop.steps.total(given.data());
  for (std::int64_t count = 0; count < total && (!loop.steps.has_flag() || read_flag(*loop.first));
       ++count) {
    let_host_interrupt();
    steps_taken_[loop.depth] = loop.steps.position(count, total);
    run(loop.body);
  }
  recording_ = outer;
}

void Executor::perform(const Branch& branch) {
  run(read_flag(branch.predicate) ? branch.if_true : branch.if_false);
}

void Executor::perform(const OnHost& step) {
  const graph::Node& node = *step.node.node();
  graph::Arrays inputs;
  for (std::size_t i = 0; i < step.inputs.size(); ++i) {
    const graph::Array& input =
        inputs.emplace_back(graph::Array::uninitialised(node.inputs[i].spec()));
    context_.download(address_of(step.inputs[i]), input.data(), input.spec.bytes());
  }
  if (plan_.checks_indices) throw_if_a_check_failed(context_);
  const graph::Array out = graph::Array::uninitialised(node.spec);
  lock_.pause_for([&] { compute_on_host(node, inputs, out); });
  context_.upload(Queue::Compute, out.data(), address_of(step.out), out.spec.bytes());
  ++runtime::gpu_account.host_ops;
}

}  // namespace steppe::gpu
