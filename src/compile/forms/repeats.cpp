#include "compile/forms/arranging.h"
#include "compile/forms/forms.h"
#include "graph/prim.h"
#include "graph/primitives/dot.h"
#include "graph/primitives/views.h"
#include "graph/traverse.h"

namespace steppe::compile {
namespace {

using graph::Op;
using graph::part_of;

// If a product's operand is the same for its whole batch, that operand without the batch axes.
// Otherwise empty.
Tensor shared_by_batch(const Tensor& operand, int batch) {
  const Tensor distinct = unrepeated(operand);
  if (distinct.is(operand) || distinct.size() == 1 ||
      graph::product_of(distinct.shape(), 0, batch) > 1)
    return {};
  return prim::broadcast(prim::reshape(distinct, part_of(distinct.shape(), batch)),
                         part_of(operand.shape(), batch));
}

// If `x` repeats each element along the axis, as `repeat` does, `x` without the repetitions.
// Otherwise empty.
Tensor one_of_each_run(const Tensor& x, int axis) {
  if (x->op == Op::Transpose) {
    const Tensor inner = one_of_each_run(x->inputs[0], x->attributes.axes[axis]);
    return inner ? graph::record_like(x, {inner}) : inner;
  }
  const Tensor& repeated = under_reshapes(x);
  if (repeated->op != Op::Broadcast) return {};
  const Tensor distinct = unrepeated(repeated);
  Shape shape = x.shape();
  for (int run = 0; run < repeated.rank(); ++run) {
    const std::int64_t length = repeated.shape()[run];
    if (length == distinct.shape()[run] || length == 0 || shape[axis] % length != 0 ||
        graph::product_of(repeated.shape(), run + 1, repeated.rank()) !=
            graph::product_of(shape, axis + 1, x.rank()))
      continue;
    shape[axis] /= length;
    return prim::reshape(prim::broadcast(distinct, with_one_at(repeated.shape(), run)), shape);
  }
  return {};
}

}  // namespace

Tensor broadcast_last(const Tensor& view) {
  const Tensor& repeated = view->inputs[0];
  if (repeated->op != Op::Broadcast || view->attributes.barrier) return {};
  const Tensor distinct = unrepeated(repeated);
  if (view->op == Op::Transpose)
    return prim::broadcast(graph::record_like(view, {distinct}), view.shape());
  Shape shape = view.shape();
  if (view->op == Op::Slice) {
    Shape start = view->attributes.start;
    Shape step = view->attributes.step;
    for (int axis = 0; axis < view.rank(); ++axis) {
      if (distinct.shape()[axis] > 1) continue;
      start[axis] = 0;
      step[axis] = shape[axis] = 1;
    }
    return prim::broadcast(prim::slice(distinct, start, step, shape), view.shape());
  }
  const auto layout =
      graph::view_layout(*graph::key(repeated), graph::Layout::c_order(repeated->inputs[0].shape()))
          .value()
          .reshaped(shape);
  if (!layout) return {};
  for (int axis = 0; axis < view.rank(); ++axis) {
    if (layout->strides[axis] == 0) shape[axis] = 1;
  }
  return prim::broadcast(prim::reshape(distinct, shape), view.shape());
}

Tensor fold_unrepeated(const Tensor& fold) {
  const Tensor& terms = fold->inputs[0];
  const Op op = fold->attributes.fold;
  const bool adds = op == Op::Add;
  if (terms->op != Op::Broadcast || op == Op::Mul ||
      (adds && (!is_float(fold.dtype()) || is_half(fold.dtype()))))
    return {};
  const Tensor distinct = unrepeated(terms);
  double repeats = 1;
  for (const int axis : fold->attributes.axes) {
    if (distinct.shape()[axis] == 1) repeats *= static_cast<double>(terms.shape()[axis]);
  }
  const Tensor once = graph::record_like(fold, {distinct});
  return prim::broadcast(adds ? prim::mul(once, prim::full_like(once, repeats)) : once,
                         fold.shape());
}

// The batch axes become rows or columns of the operand that is not shared.
Tensor multiply_without_batch(const Tensor& dot) {
  if (dot->inputs.size() != 2 || dot->attributes.batch == 0) return {};
  const graph::DotAxes axes(*graph::key(dot));
  const Tensor& a = dot->inputs[0];
  const Tensor& b = dot->inputs[1];
  const int batch = axes.batch_axes;
  graph::Attributes attributes = dot->attributes;
  attributes.batch = 0;
  if (const Tensor shared = shared_by_batch(b, batch))
    return graph::record_like(dot, {a, shared}, attributes);
  // With wide matrices, each product is as quick alone, and its result needs no transposing.
  constexpr std::int64_t kNarrow = 8;
  const Tensor shared = axes.n < kNarrow ? shared_by_batch(a, batch) : Tensor();
  if (!shared) return {};
  const Tensor product =
      graph::record_like(dot, {shared, with_axes_moved(b, 0, axes.k_axes, batch)}, attributes);
  return with_axes_moved(product, axes.m_axes, 0, batch);
}

// The members of each group become rows or columns of the smaller operand.
Tensor multiply_by_groups(const Tensor& dot) {
  if (dot->inputs.size() != 2 || dot.size() == 0) return {};
  const graph::DotAxes axes(*graph::key(dot));
  const int side = dot->inputs[0].size() > dot->inputs[1].size() ? 0 : 1;
  const Tensor &large = dot->inputs[side], &other = dot->inputs[1 - side];
  const int batch = axes.batch_axes;
  for (int axis = 0; axis < batch && large.size() > other.size(); ++axis) {
    Tensors operands(2);
    if (operands[side] = one_of_each_run(large, axis); !operands[side]) continue;
    const std::int64_t groups = operands[side].shape()[axis];
    const Shape apart =
        graph::joined(part_of(other.shape(), 0, axis), Shape{groups, other.shape()[axis] / groups},
                      part_of(other.shape(), axis + 1));
    operands[1 - side] = with_axes_moved(prim::reshape(other, apart), axis + 1,
                                         side == 1 ? batch : batch + axes.k_axes);
    const Tensor product = graph::record_like(dot, operands);
    return prim::reshape(
        with_axes_moved(product, side == 1 ? batch : batch + axes.m_axes, axis + 1), dot.shape());
  }
  return {};
}

Tensor multiply_unrepeated(const Tensor& dot) {
  // One repeated number, such as the cotangent of a sum, leaves a product as it is.
  const auto repeats = [](const Tensor& x) {
    return x->op == Op::Broadcast && x->inputs[0].size() > 1;
  };
  if (dot->inputs.size() != 2 || (!repeats(dot->inputs[0]) && !repeats(dot->inputs[1]))) return {};
  const graph::DotAxes axes(*graph::key(dot));
  if (axes.batch_axes > 0) return {};

  Tensors operands;
  for (const Tensor& operand : dot->inputs) {
    if (!repeats(operand)) {
      operands.push_back(operand);
      continue;
    }
    const Tensor distinct = unrepeated(operand);
    Shape shape = distinct.shape();
    const int first = operands.empty() ? axes.m_axes : 0;
    for (int axis = first; axis < first + axes.k_axes; ++axis) shape[axis] = operand.shape()[axis];
    operands.push_back(prim::broadcast(distinct, shape));
  }
  const Tensor once = graph::record_like(dot, operands);
  return once.size() < dot.size() ? prim::broadcast(once, dot.shape()) : Tensor();
}

}  // namespace steppe::compile
