#include "cpu/unrolled/unrolled_loop.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "cpu/control.h"
#include "cpu/jit/routine/routine_code.h"
#include "cpu/steps/kernel.h"
#include "cpu/unrolled/body_summary.h"
#include "cpu/unrolled/unroller.h"
#include "graph/message.h"

namespace steppe::cpu {
namespace unrolled {
namespace {

std::optional<UnrolledLoop> fastest(const lowering::Control& control, const BodySummary& summary) {
  // Estimates. A longer routine would not stay in the instruction cache. A long body spills
  // registers, and takes about kCyclesEach for an instruction, while a short one always beats the
  // steps.
  constexpr double kMostInstructions = 6000, kCyclesEach = 0.7, kFewInstructions = 400;
  const double most_in_loop = std::max(kFewInstructions, summary.cycles_of_steps() / kCyclesEach);
  std::optional<UnrolledLoop> best;
  double least = INFINITY;
  for (const int fewest_packed : summary.packings()) {
    try {
      UnrolledLoop loop = unroll(control, jit::vector_bytes(), fewest_packed);
      const jit::Routine& routine = loop.lanes.routine();
      const auto in_loop =
          static_cast<double>(routine.length() - std::ssize(routine.block(0).instructions));
      if (routine.length() > kMostInstructions || in_loop > most_in_loop ||
          routine.cycles() >= least)
        continue;
      least = routine.cycles();
      best.emplace(std::move(loop));
    } catch (const Unsuitable&) {
      break;
    }
  }
  return best;
}

class UnrolledStep final : public Step {
 public:
  struct Argument {
    Operand start;
    int word;
  };

  struct Context {
    const UnrolledStep& step;
    const Frame& frame;
    std::byte* memory;
    std::exception_ptr failure;
  };

  explicit UnrolledStep(const jit::Routine& routine)
      : code(routine, dispatch, kCyclesBetweenChecks) {}

  void run(const Frame& frame) const override {
    Context context{*this, frame, frame[memory]};
    for (const Argument& argument : arguments) {
      const std::byte* const address = frame[argument.start];
      std::memcpy(context.memory + argument.word, static_cast<const void*>(&address),
                  sizeof address);
    }
    code.run(context.memory, &context);
    if (context.failure) std::rethrow_exception(context.failure);
  }

  jit::RoutineCode code;
  Operand memory;
  std::vector<Argument> arguments;
  std::vector<Callback> callbacks;

 private:
  static std::int64_t dispatch(void* given, std::int64_t callback) noexcept {
    Context& context = *static_cast<Context*>(given);
    try {
      context.step.callbacks[callback](context.frame, context.memory);
      return 0;
    } catch (...) {
      context.failure = std::current_exception();
      return 1;
    }
  }
};

// Emits a node's ordinary step. It gets a Branch scope, since it may not run in every iteration.
Block emit_call(Builder& builder, const UnrolledLoop::StepCall& call, const Place& memory) {
  builder.enter({ScopeKind::Branch});
  builder.set_label(call.node->label);
  const auto place_of = [&](const SmallValue& value) {
    if (value.place) return *value.place;
    Place place = memory.with(value.layout);
    place.dtype = value.dtype;
    place.varies_at = builder.depth();
    return place;
  };
  Places inputs;
  for (const SmallValue& input : call.inputs) inputs.push_back(place_of(input));
  const Sink sink{place_of(call.result)};
  const Place result = emitter_of(call.node->op)(builder, *call.node, inputs, &sink);
  if (result != sink.place) builder.emit_delivery(result, sink);
  return builder.leave();
}

void emit(Builder& builder, const lowering::Control& control, UnrolledLoop& loop,
          std::unique_ptr<UnrolledStep> step, const std::string& text) {
  Places places;
  for (const UnrolledLoop::Argument& argument : loop.arguments)
    places.push_back(argument.is_copied ? lowering::copy_of(builder, argument.place)
                                        : argument.place);
  places.push_back(builder.allocate({DType::UInt8, {step->code.frame_bytes()}}));
  step->callbacks = std::move(loop.lanes.callbacks());

  // A scope without a length defers no product to later steps. Places that are used inside it stay
  // allocated throughout.
  builder.enter({ScopeKind::Scan});
  for (const Place& place : places) builder.use(place, 0);
  std::vector<Block> blocks;
  for (const UnrolledLoop::StepCall& call : loop.calls) {
    blocks.push_back(emit_call(builder, call, places.back()));
    step->callbacks[call.callback] =
        [steps = std::make_shared<const Steps>(builder.take_steps(blocks.back()))](
            const Frame& frame, std::byte*) { frame.run(*steps); };
  }
  builder.leave();

  builder.set_label(control.node.label);
  // A large table counts only for as many elements as the loop works on.
  const auto bytes_touched = [&](const Place& place) {
    const std::int64_t most = loop.work.elements + loop.work.product_flops;
    return std::min(place.layout.distinct_elements(), most) * size_of(place.dtype);
  };
  for (std::size_t i = 0; i < loop.arguments.size(); ++i)
    step->arguments.push_back(
        {builder.use(places[i], bytes_touched(places[i])), loop.arguments[i].word});
  step->memory = builder.use(places.back(), 0);
  builder.count_elements(loop.work.elements);
  if (loop.work.product_flops > 0)
    builder.count_product(loop.work.product_flops, loop.product_dtype);
  builder.emit(std::move(step), text);
  for (std::size_t i = 0; i < blocks.size(); ++i)
    builder.add_body("", blocks[i], loop.calls[i].times);
}

}  // namespace
}  // namespace unrolled

bool emit_unrolled_loop(Builder& builder, const lowering::Control& control) {
  using namespace unrolled;
  if (!builder.unrolls_loops() || jit::vector_bytes() == 0) return false;
  const BodySummary summary(control.node, jit::vector_bytes());
  std::optional<UnrolledLoop> loop = summary.is_small() ? fastest(control, summary) : std::nullopt;
  if (!loop) return false;
  const jit::Routine& routine = loop->lanes.routine();
  auto step = std::make_unique<UnrolledStep>(routine);
  if (!step->code.is_ready()) return false;
  emit(builder, control, *loop, std::move(step),
       graph::message(control.title(), ", unrolled to ", routine.length(), " instructions ",
                      summary.ops()));
  return true;
}

}  // namespace steppe::cpu
