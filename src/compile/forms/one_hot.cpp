#include "compile/forms/one_hot.h"

#include "compile/forms/arranging.h"
#include "compile/forms/progression.h"
#include "graph/prim.h"

namespace steppe::compile {
namespace {

using graph::Op;

constexpr int kDeepestOneHot = 8;

bool counts_along(const Tensor& x, int axis) {
  const auto numbers = progression_of(x);
  return numbers && numbers->axis == axis && numbers->first == 0 && numbers->step == 1;
}

// One of the equal slices of `x` along the axis. Empty unless they are known to be equal.
Tensor repeated_along(const Tensor& x, int axis) {
  const Tensor distinct = unrepeated(x);
  if (distinct.shape()[axis] > 1) return {};
  return prim::broadcast(distinct, with_one_at(x.shape(), axis));
}

// The ids in `ids == arange(n)`, or in `column - row == k`, as `eye` is recorded. Otherwise empty.
Tensor ids_compared(const Tensor& equal, int axis) {
  for (const int side : {0, 1}) {
    if (counts_along(equal->inputs[side], axis))
      return repeated_along(equal->inputs[1 - side], axis);
  }
  const Tensor& gap = equal->inputs[0];
  if (gap->op != Op::Sub || !is_integer(gap.dtype())) return {};
  const Tensor shift = repeated_along(equal->inputs[1], axis);
  for (const int side : {0, 1}) {
    const Tensor other = shift ? repeated_along(gap->inputs[1 - side], axis) : Tensor();
    if (other && counts_along(gap->inputs[side], axis))
      return side == 0 ? prim::add(other, shift) : prim::sub(other, shift);
  }
  return {};
}

// `diag` is recorded as a Pad of the flattened matrix.
OneHot diagonal_in(const Tensor& matrix, int axis) {
  const Tensor& flat = matrix->inputs[0];
  const Tensor& diagonal = flat->inputs[0];
  const std::int64_t side = diagonal.size();
  if (flat.rank() != 1 || matrix.shape() != Shape{side, side} || flat->attributes.start[0] != 0 ||
      flat->attributes.step[0] != side + 1)
    return {};
  return OneHot{prim::iota(DType::Int64, side), diagonal}.seen_by(
      [&](const Tensor& x) { return prim::reshape(x, with_one_at(matrix.shape(), axis)); });
}

OneHot one_hot_within(const Tensor& x, int axis, int depth) {
  if (depth == 0 || x.shape()[axis] == 1) return {};
  const auto operand = [&](int i, int along) {
    return along < 0 ? OneHot() : one_hot_within(x->inputs[i], along, depth - 1);
  };
  switch (x->op) {
    case Op::Equal: return {ids_compared(x, axis)};
    case Op::Select:
      if (graph::known_fill(x->inputs[1]) != 1.0 || !graph::is_zeros(x->inputs[2])) return {};
      [[fallthrough]];
    case Op::Cast: {
      const OneHot inner = operand(0, axis);
      return inner.scale ? OneHot() : inner;
    }
    case Op::Transpose:
      return operand(0, x->attributes.axes[axis]).seen_by([&](const Tensor& part) {
        return graph::record_like(x, {part});
      });
    case Op::Reshape:
      if (x->inputs[0]->op == Op::Pad) return diagonal_in(x, axis);
      return operand(0, axis_after_reshape(x.shape(), x->inputs[0].shape(), axis))
          .seen_by([&](const Tensor& part) {
            return prim::reshape(part, with_one_at(x.shape(), axis));
          });
    case Op::Mul:
      for (const int side : {0, 1}) {
        const Tensor& factor = x->inputs[1 - side];
        const OneHot inner = factor->op == Op::Broadcast ? operand(side, axis) : OneHot();
        const Tensor scale = inner.ids && !inner.scale ? repeated_along(factor, axis) : Tensor();
        if (scale) return {inner.ids, scale};
      }
      return {};
    default: return {};
  }
}

}  // namespace

OneHot one_hot_along(const Tensor& x, int axis) { return one_hot_within(x, axis, kDeepestOneHot); }

}  // namespace steppe::compile
