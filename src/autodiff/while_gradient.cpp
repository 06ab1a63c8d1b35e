// The gradient of a While is that of a Scan over the steps that were taken. Its stacks of residuals
// have room for the loop's limit, but only the steps taken are written. Where the limit is too high
// for that, or there is none, the stacks have room for only the first steps (the head), and the
// remaining steps (the tail) are rematerialised from checkpoints.
#include <algorithm>

#include "autodiff/backprop.h"
#include "autodiff/loop_gradient.h"
#include "graph/prim.h"
#include "graph/trace_frame.h"
#include "steppe/control.h"

namespace steppe::autodiff {
namespace {

using graph::joined;
using graph::Op;
using graph::part_of;
using graph::ScanParts;

// How many steps get room in a stack that has 1 / `share` of the budget. Only a GPU pays for the
// room that a loop leaves unused, and the budget is an estimate of what any card can spare.
std::int64_t steps_with_room(std::int64_t bytes_of_a_step, std::int64_t share) {
  constexpr std::int64_t kBytes = 256 << 20, kFewestSteps = 16;
  const std::int64_t fitting = kBytes / share / std::max<std::int64_t>(bytes_of_a_step, 1);
  return std::min(std::max(fitting, kFewestSteps), (most_stacked_steps + share - 1) / share);
}

// The tail has two stacks, of residuals and of checkpoints. Each gets a quarter of the head's
// budget.
constexpr std::int64_t kLaterShare = 4;

Tensor steps_of(std::int64_t count) { return Tensor::scalar(count, DType::Int64); }
Tensor least(const Tensor& a, const Tensor& b) { return prim::apply(Op::Min, {a, b}); }
Tensor quotient(const Tensor& a, const Tensor& b) { return prim::apply(Op::FloorDiv, {a, b}); }
Tensor quotient_up(const Tensor& a, const Tensor& b) {
  return prim::neg(quotient(prim::neg(a), b));
}

// A While of `count` steps. `body` gives the next carries, `ys` values to stack, and sums.
Tensors repeat(const Tensor& count, std::int64_t limit, const Tensors& carries, int ys,
               const TensorFunction& body) {
  const graph::TracedBody traced =
      graph::trace_body(body, graph::specs_of(carries), graph::Numbers::Inline);
  const ScanParts loop{joined(carries, traced.captures),
                       {.length = limit, .carries = static_cast<int>(carries.size()), .ys = ys},
                       traced.graph};
  return part_of(graph::record_scan(graph::with_count(loop, count)), 1);
}

// The same loop from other carries, for at most `limit` steps.
ScanParts resumed(ScanParts loop, const Tensors& carries, std::int64_t limit) {
  std::copy_n(carries.begin(), loop.layout.carries, loop.operands.begin());
  loop.layout.length = limit;
  return loop;
}

// Differentiates a loop without xs or ys, one segment of steps at a time, from last to first. A
// first pass keeps evenly spaced checkpoints, and each segment is run again from the nearest
// checkpoint before it. So each step runs twice more, as long as there is a checkpoint for every
// segment.
class Checkpointing {
 public:
  Checkpointing(const ScanParts& loop, const ControlBackward& backward, const LoopNeeds& needs)
      : loop_(loop),
        backward_(backward),
        reached_(needs.reached),
        segment_(steps_with_room(needs.residual_bytes, kLaterShare)) {
    std::int64_t bytes = 0;
    for (int i = 0; i < loop.layout.carries; ++i) bytes += loop.operands[i].spec().bytes();
    most_checkpoints_ = steps_with_room(bytes, kLaterShare);
  }

  // The cotangents of the `reached_` operands if the loop took no step.
  Tensors after_no_step() const {
    Tensors cotangents;
    for (const int i : reached_) {
      const Tensor given = i < loop_.layout.carries ? backward_.cotangents[i] : Tensor();
      cotangents.push_back(given ? given : prim::full_like(loop_.operands[i], 0));
    }
    return cotangents;
  }

  // The same if it took `steps` steps, whatever its own first carry says.
  Tensors after(const Tensor& steps) const {
    const Tensor segment = steps_of(segment_);
    const Tensor segments = quotient_up(steps, segment);
    const Tensor spacing = prim::mul(quotient_up(segments, steps_of(most_checkpoints_)), segment);
    const Tensors saved = checkpoints(steps, spacing);
    const auto step = [&](const Tensors& state) {
      const Tensor start = prim::sub(state[0], segment);
      const Tensor nearest = quotient(start, spacing);
      Tensors carries;
      for (const Tensor& stack : saved) carries.push_back(prim::gather(stack, nearest, {}));
      carries = advanced(carries, prim::sub(start, prim::mul(nearest, spacing)));
      return joined(Tensors{start},
                    through_segment(carries, prim::sub(steps, start), part_of(state, 1)));
    };
    const auto carried =
        std::ranges::count_if(reached_, [&](int i) { return i < loop_.layout.carries; });
    const Tensors state =
        joined(Tensors{prim::mul(segments, segment)}, part_of(after_no_step(), 0, carried));
    return part_of(repeat(segments, graph::kUnbounded, state, 0, step), 1);
  }

 private:
  Tensors advanced(const Tensors& carries, const Tensor& steps) const {
    const ScanParts loop = graph::with_count(resumed(loop_, carries, graph::kUnbounded), steps);
    return part_of(graph::record_scan(loop), 1, 1 + carries.size());
  }

  // A stack of each carry, as it is every `spacing` steps.
  Tensors checkpoints(const Tensor& steps, const Tensor& spacing) const {
    const int carries = loop_.layout.carries;
    const auto step = [&](const Tensors& state) {
      const Tensor left = prim::sub(state[0], spacing);
      const Tensor none = steps_of(0);
      const Tensors now = part_of(state, 1);
      return joined(Tensors{left},
                    advanced(now, prim::select(prim::less(none, left), spacing, none)), now);
    };
    const Tensors state = joined(Tensors{steps}, part_of(loop_.operands, 0, carries));
    return part_of(repeat(quotient_up(steps, spacing), most_checkpoints_, state, carries, step),
                   state.size());
  }

  Tensors through_segment(const Tensors& carries, const Tensor& steps,
                          const Tensors& carried) const {
    Tensors cotangents =
        joined(Tensors(1 + carries.size()), part_of(backward_.cotangents, carries.size()));
    for (std::size_t i = 0; i < carried.size(); ++i) cotangents[1 + reached_[i]] = carried[i];
    const Tensors found = loop_gradient(graph::with_count(resumed(loop_, carries, segment_), steps),
                                        cotangents, joined(std::vector{false}, backward_.wanted));
    Tensors results;
    for (const int i : reached_)
      results.push_back(found[1 + i] ? found[1 + i] : prim::full_like(loop_.operands[i], 0));
    return results;
  }

  const ScanParts& loop_;
  const ControlBackward& backward_;
  const std::vector<int>& reached_;
  std::int64_t segment_, most_checkpoints_;
};

}  // namespace

Tensors while_gradient(const ControlBackward& backward) {
  ScanParts loop = graph::parts_of_scan(backward.attributes, backward.inputs);
  loop.op = Op::While;
  const graph::ScanLayout layout = loop.layout;
  const LoopNeeds needs = needs_of_gradient(loop, backward.cotangents, backward.wanted);
  const std::int64_t first_steps = steps_with_room(needs.residual_bytes, 1);
  const std::int64_t all_room =
      first_steps + 2 * steps_with_room(needs.residual_bytes, kLaterShare);
  if (layout.xs + layout.ys > 0 || layout.length <= all_room || needs.reached.empty())
    return loop_gradient(loop, backward.cotangents, backward.wanted);

  Tensors gradients(backward.inputs.size());
  if (graph::has_count(loop)) {
    const Tensors found = Checkpointing(loop, backward, needs)
                              .after(least(loop.operands[0], steps_of(layout.length)));
    for (std::size_t i = 0; i < found.size(); ++i) gradients[needs.reached[i]] = found[i];
    return gradients;
  }

  // The compiler divides the original loop at the same step, and merges each part with its copy
  // here.
  const ScanParts head = resumed(loop, loop.operands, first_steps);
  const ScanParts tail =
      resumed(loop, graph::record_scan(head), graph::steps_left(layout.length, first_steps));
  const Tensor steps = graph::record_scan(graph::with_steps_summed(tail)).back();
  const Checkpointing later(tail, backward, needs);
  const Tensors of_tail = cond(
      tail.operands[0], [&] { return later.after(steps); }, [&] { return later.after_no_step(); });

  Tensors cotangents =
      joined(Tensors(layout.carries), part_of(backward.cotangents, layout.carries));
  for (std::size_t i = 0; i < of_tail.size(); ++i)
    (needs.reached[i] < layout.carries ? cotangents : gradients)[needs.reached[i]] = of_tail[i];
  const Tensors of_head = loop_gradient(head, cotangents, backward.wanted);
  for (std::size_t i = 0; i < of_head.size(); ++i) {
    if (of_head[i]) gradients[i] = gradients[i] ? prim::add(gradients[i], of_head[i]) : of_head[i];
  }
  return gradients;
}

}  // namespace steppe::autodiff
