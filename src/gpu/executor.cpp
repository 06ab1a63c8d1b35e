#include "gpu/executor.h"

#include <chrono>

#include "gpu/bad_indices.h"
#include "gpu/kernels/source.h"
#include "graph/primitive.h"
#include "graph/state_lock.h"
#include "runtime/gpu_account.h"

namespace steppe::gpu {

void Executor::run(bool is_interruptible) {
  for (std::size_t i = 0; i < plan_.steps.size(); ++i) {
    may_interrupt_ = is_interruptible && i < plan_.first_write;
    run(plan_.steps[i]);
  }
}

Address Executor::address_of(const Operand& operand) const {
  const lowering::Location& location = plan_.locations[operand.buffer];
  Address address = slots_[location.slot];
  address.offset += location.offset + operand.offset;
  for (const Move& move : operand.moves) address.offset += steps_taken_[move.depth] * move.stride;
  return address;
}

// After a failed check a flag means nothing, and a loop on it might never end.
bool Executor::read_flag(const Operand& flag) {
  std::byte value{};
  card_.download(address_of(flag), &value, 1);
  if (plan_.checks_indices) throw_if_a_check_failed(card_);
  return value != std::byte{0};
}

void Executor::let_host_interrupt() {
  if (may_interrupt_) turn_.pause_for(graph::check_interrupt);
}

void Executor::run(const Steps& steps) {
  for (const Step& step : steps) run(step);
}

void Executor::run(const Step& step) {
  const auto perform_it = [&] {
    std::visit([&](const auto& action) { perform(action); }, step.action);
  };
  if (times_.empty()) return perform_it();
  const auto start = std::chrono::steady_clock::now();
  perform_it();
  card_.driver().finish();
  times_[step.number].nanoseconds +=
      std::chrono::nanoseconds(std::chrono::steady_clock::now() - start).count();
  ++times_[step.number].calls;
}

void Executor::perform(const Launch& launch) {
  std::array<Address, kMostPointers + 1> addresses;
  for (std::size_t i = 0; i < launch.pointers.size(); ++i)
    addresses.at(i) = address_of(launch.pointers[i]);
  card_.driver().launch({kernels_[launch.kernel], launch.grid,
                         std::span(addresses).first(launch.pointers.size()), launch.words,
                         launch.is_wide});
  card_.note_work();
}

void Executor::perform(const Multiply& call) {
  card_.driver().multiply(call.product, address_of(call.a), address_of(call.b), address_of(call.c));
  card_.note_work();
}

void Executor::perform(const Loop& loop) {
  const graph::ScanLayout& layout = loop.layout;
  for (std::int64_t count = 0; count < layout.length && (!loop.flag || read_flag(*loop.flag));
       ++count) {
    let_host_interrupt();
    steps_taken_[loop.depth] = layout.reverse ? layout.length - 1 - count : count;
    run(loop.body);
  }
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
    card_.download(address_of(step.inputs[i]), input.data(), input.spec.bytes());
  }
  if (plan_.checks_indices) throw_if_a_check_failed(card_);
  const graph::Array out = graph::Array::uninitialised(node.spec);
  turn_.pause_for([&] { graph::primitive(node.op).reference(node, inputs, out); });
  card_.upload(Queue::Compute, out.data(), address_of(step.out), out.spec.bytes());
  ++runtime::gpu_account.host_ops;
}

}  // namespace steppe::gpu
