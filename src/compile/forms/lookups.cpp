// The zeros of a one-hot matrix count as absent: a NaN in a row that is not picked stays there.
#include <algorithm>

#include "compile/forms/arranging.h"
#include "compile/forms/forms.h"
#include "compile/forms/progression.h"
#include "graph/prim.h"
#include "graph/primitives/dot.h"
#include "graph/traverse.h"

namespace steppe::compile {
namespace {

using graph::joined;
using graph::Op;

// A lookup along the last axis moves one element at a time, in which a product does about this
// many multiplications.
constexpr std::int64_t kLeastClassesForElements = 32;
constexpr int kDeepestOneHot = 8;

// Zeros along an axis, except at `ids`, which may be out of range. There it is `scale`, or 1 if
// that is empty. Both have length 1 along the axis.
struct OneHot {
  Tensor ids;
  Tensor scale;

  template <class View>
  OneHot seen_by(View view) const {
    return {ids ? view(ids) : ids, scale ? view(scale) : scale};
  }
};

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

// Of `ids == arange(n)`, or of `column - row == k`, as `eye` is recorded.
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

// Its ids are empty unless `x` is one.
OneHot one_hot_along(const Tensor& x, int axis, int depth = kDeepestOneHot) {
  if (depth == 0 || x.shape()[axis] == 1) return {};
  const auto operand = [&](int i, int along) {
    return along < 0 ? OneHot() : one_hot_along(x->inputs[i], along, depth - 1);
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

// A one-hot operand as indices that are in range, and what is left to do to the rows.
class HotIndices {
 public:
  // Gives the ids this shape, of the same size.
  HotIndices(const OneHot& hot, std::int64_t classes, const Shape& shape)
      : scale_(hot.scale ? prim::reshape(hot.scale, shape) : Tensor()) {
    const Tensor ids = prim::reshape(hot.ids, shape);
    indices_ = is_float(ids.dtype()) ? prim::cast(ids, DType::Int64) : ids;
    const auto numbers = progression_of(ids);
    if (numbers && std::min(numbers->first, numbers->last(ids)) >= 0 &&
        std::max(numbers->first, numbers->last(ids)) < classes)
      return;
    const Tensor last = prim::full_like(indices_, static_cast<double>(classes - 1));
    indices_ =
        prim::apply(Op::Min, {prim::apply(Op::Max, {indices_, prim::full_like(last, 0)}), last});
    is_in_range_ = prim::equal(prim::cast(indices_, ids.dtype()), ids);
  }

  Tensor gathered(const Tensor& table, const Shape& shape, int batch) const {
    return weighted(indexed(Op::Gather, {table, prim::broadcast(indices_, shape)}, batch));
  }

  Tensor scattered(const Tensor& rows, const Shape& shape, int batch,
                   const TensorSpec& table) const {
    return indexed(Op::Scatter,
                   {prim::full(table, 0), prim::broadcast(indices_, shape),
                    prim::cast(weighted(rows), table.dtype)},
                   batch);
  }

 private:
  static Tensor indexed(Op op, Tensors operands, int batch) {
    return graph::record(op, std::move(operands),
                         {.batch = batch,
                          .fold = op == Op::Scatter ? Op::Add : Op::Identity,
                          .wrap_negative = false,
                          .in_range = true,
                          .caller = graph::intern("one_hot")});
  }

  Tensor weighted(Tensor rows) const {
    const auto for_each_row = [&](const Tensor& x) {
      const Shape column = joined(x.shape(), Shape(rows.rank() - x.rank(), 1));
      return prim::broadcast(prim::reshape(x, column), rows.shape());
    };
    if (is_in_range_)
      rows = prim::select(for_each_row(is_in_range_), rows, prim::full_like(rows, 0));
    return scale_ ? prim::mul(rows, for_each_row(scale_)) : rows;
  }

  Tensor indices_, is_in_range_, scale_;
};

Shape without_axis(Shape shape, int axis) {
  shape.erase(shape.begin() + axis);
  return shape;
}

// For the one-hot operand on this side, with its classes along this axis.
Tensor looked_up(const Tensor& dot, const graph::DotAxes& axes, int side, int axis) {
  const Tensor& operand = dot->inputs[side];
  const Tensor& other = dot->inputs[1 - side];
  const OneHot hot = one_hot_along(operand, axis);
  if (!hot.ids) return {};
  const std::int64_t classes = operand.shape()[axis];
  if (side == 1 && classes < kLeastClassesForElements && !progression_of(hot.ids)) return {};

  // A right operand's ids are repeated for each row of the left one.
  Shape own = without_axis(operand.shape(), axis);
  Shape repeated = own;
  const int batch = axes.batch_axes + side * axes.m_axes;
  for (int i = axes.batch_axes; i < batch; ++i) {
    own.insert(own.begin() + i, 1);
    repeated.insert(repeated.begin() + i, other.shape()[i]);
  }
  const HotIndices indices(hot, classes, own);
  const int first_contracted = axes.batch_axes + (side == 0 ? axes.m_axes : 0);
  if (axis < first_contracted || axis >= first_contracted + axes.k_axes)
    return indices.scattered(other, repeated, batch, dot.spec());
  return prim::cast(indices.gathered(other, repeated, batch), dot.dtype());
}

// The part of its table that a Gather or Scatter goes to.
struct EvenSteps {
  Shape start, step, shape;
  // The axis of the indices along which they differ, or -1.
  int axis;
};

std::optional<EvenSteps> even_steps_of(const Tensor& node) {
  const Tensor& indices = node->inputs[1];
  const int batch = node->attributes.batch;
  const auto numbers = progression_of(indices);
  if (!numbers || (numbers->axis >= 0 && numbers->axis < batch)) return std::nullopt;
  const Shape& table = node->inputs[0].shape();
  const std::int64_t least = std::min(numbers->first, numbers->last(indices));
  const std::int64_t most = std::max(numbers->first, numbers->last(indices));
  const std::int64_t shift = most < 0 && node->attributes.wrap_negative ? table[batch] : 0;
  if (least + shift < 0 || most + shift >= table[batch]) return std::nullopt;
  EvenSteps steps{Shape(table.size(), 0), Shape(table.size(), 1), table, numbers->axis};
  steps.start[batch] = numbers->first + shift;
  if (numbers->step != 0) steps.step[batch] = numbers->step;
  steps.shape[batch] = numbers->count(indices);
  return steps;
}

}  // namespace

Tensor look_up_one_hot(const Tensor& dot) {
  if (dot->inputs.size() != 2 || dot.dtype() == DType::Bool) return {};
  const graph::DotAxes axes(*graph::key(dot));
  const int batch = axes.batch_axes;
  Tensor found;
  if (axes.k_axes == 1) found = looked_up(dot, axes, 0, batch + axes.m_axes);
  if (axes.k_axes == 1 && !found) found = looked_up(dot, axes, 1, batch);
  if (axes.m_axes == 1 && !found) found = looked_up(dot, axes, 0, batch);
  if (axes.n_axes == 1 && !found) found = looked_up(dot, axes, 1, batch + axes.k_axes);
  return found;
}

Tensor slice_at_even_steps(const Tensor& gather) {
  const auto steps = even_steps_of(gather);
  if (!steps) return {};
  Shape distinct = gather.shape();
  for (int axis = gather->attributes.batch; axis < gather->inputs[1].rank(); ++axis) {
    if (axis != steps->axis) distinct[axis] = 1;
  }
  const Tensor rows = prim::slice(gather->inputs[0], steps->start, steps->step, steps->shape);
  return prim::broadcast(prim::reshape(rows, distinct), gather.shape());
}

Tensor pad_at_even_steps(const Tensor& scatter) {
  // A few rows of a large table are better added where they belong.
  constexpr std::int64_t kMostZeros = 4;
  const Tensor& rows = scatter->inputs[2];
  if (scatter->attributes.fold != Op::Add || !graph::is_zeros(scatter->inputs[0]) ||
      scatter.size() > kMostZeros * rows.size())
    return {};
  const auto steps = even_steps_of(scatter);
  if (!steps || element_count(steps->shape) != rows.size()) return {};
  return prim::pad(prim::reshape(rows, steps->shape), steps->start, steps->step, scatter.shape());
}

}  // namespace steppe::compile
