#include "compile/hoist/sum_steps.h"

#include <algorithm>

#include "compile/forms/arranging.h"
#include "graph/context.h"
#include "graph/prim.h"
#include "graph/primitives/dot.h"
#include "graph/traverse.h"

namespace steppe::compile {
namespace {

using graph::Op;
using graph::part_of;

constexpr int kDeepest = 12;

// `x` with its first axis moved behind the next `count`.
Tensor with_steps_after(const Tensor& x, int count) { return with_axes_moved(x, 0, count); }

Tensor deeper_product(const Tensor& dot) {
  const graph::DotAxes axes(*dot.node());
  graph::Attributes attributes = dot->attributes;
  --attributes.batch;
  ++attributes.contracted;
  return graph::record_like(dot,
                            {with_steps_after(dot->inputs[0], attributes.batch + axes.m_axes),
                             with_steps_after(dot->inputs[1], attributes.batch)},
                            attributes);
}

// The attributes of the same op on one step, if it is linear and treats all steps alike.
std::optional<graph::Attributes> for_one_step(const Tensor& node) {
  const auto has_steps = [&](const Tensor& x) {
    return x.rank() > 0 && x.shape()[0] == node.shape()[0];
  };
  if (!std::ranges::all_of(node->inputs, has_steps)) return std::nullopt;
  graph::Attributes a = node->attributes;
  switch (node->op) {
    case Op::Add:
    case Op::Sub:
    case Op::Neg: return a;
    case Op::Concat: return a.axis-- > 0 ? std::optional(a) : std::nullopt;
    case Op::Transpose:
      if (a.axes[0] != 0) return std::nullopt;
      a.axes = part_of(a.axes, 1);
      for (int& axis : a.axes) --axis;
      return a;
    case Op::Slice:
    case Op::Pad:
      a.start = part_of(a.start, 1);
      a.step = part_of(a.step, 1);
      [[fallthrough]];
    case Op::Reshape: a.shape = part_of(a.shape, 1); return a;
    default: return std::nullopt;
  }
}

Tensor summed(const Tensor& stack, std::uint64_t first_id, int depth) {
  const Shape one = part_of(stack.shape(), 1);
  const graph::LabelScope label(stack->label);
  const bool is_open = stack->id >= first_id && depth < kDeepest && !is_half(stack.dtype());
  if (is_open && stack->op == Op::Dot && stack->attributes.batch > 0 && stack->inputs.size() == 2)
    return deeper_product(stack);
  if (is_open && graph::is_zeros(stack)) return prim::full({stack.dtype(), one}, 0);
  if (is_open && stack->op == Op::Scatter && stack->attributes.fold == Op::Add &&
      stack->attributes.batch > 0) {
    graph::Attributes attributes = stack->attributes;
    const int batch = --attributes.batch;
    return graph::record_like(
        stack,
        {summed(stack->inputs[0], first_id, depth + 1), with_steps_after(stack->inputs[1], batch),
         with_steps_after(stack->inputs[2], batch)},
        attributes);
  }
  const std::vector<int>& axes = stack->attributes.axes;
  if (is_open && stack->op == Op::Reduce && stack->attributes.fold == Op::Add && axes[0] > 0)
    return prim::reshape(
        prim::reduce(Op::Add, stack->inputs[0], graph::joined(std::vector{0}, axes)), one);
  if (const auto attributes = is_open ? for_one_step(stack) : std::nullopt) {
    Tensors inputs;
    for (const Tensor& input : stack->inputs) inputs.push_back(summed(input, first_id, depth + 1));
    return graph::record_like(stack, std::move(inputs), *attributes);
  }
  return prim::reshape(prim::reduce(Op::Add, stack, {0}), one);
}

}  // namespace

Tensor sum_steps(const Tensor& stack, std::uint64_t first_id) { return summed(stack, first_id, 0); }

}  // namespace steppe::compile
