#include "compile/forms/arranging.h"

#include <algorithm>
#include <numeric>

#include "graph/prim.h"
#include "graph/traverse.h"

namespace steppe::compile {
namespace {

using graph::joined;
using graph::Op;
using graph::part_of;

// From one slice to the next.
struct Spacing {
  int axis = -1;
  std::int64_t distance = 0;
  bool operator==(const Spacing&) const = default;
};

// The axis is -1 unless the two parts together are one slice of their source.
Spacing spacing_of(const Tensor& part, const Tensor& next_part) {
  const Tensor& slice = under_reshapes(part);
  const Tensor& next = under_reshapes(next_part);
  if (slice->op != Op::Slice || next->op != Op::Slice || !slice->inputs[0].is(next->inputs[0]) ||
      slice.shape() != next.shape() || slice->attributes.step != next->attributes.step)
    return {};
  Spacing found;
  for (int axis = 0; axis < slice.rank(); ++axis) {
    const std::int64_t distance = next->attributes.start[axis] - slice->attributes.start[axis];
    if (distance == 0) continue;
    const std::int64_t length = slice.shape()[axis];
    if (found.axis >= 0 || (length > 1 && distance != length * slice->attributes.step[axis]))
      return {};
    found = {axis, distance};
  }
  return found;
}

Tensor stack_of_run(const Tensor& first, const Tensor& second, std::int64_t count) {
  const auto [axis, distance] = spacing_of(first, second);
  const Tensor& slice = under_reshapes(first);
  Shape shape = slice.shape();
  Shape step = slice->attributes.step;
  if (shape[axis] == 1) step[axis] = distance;
  shape[axis] *= count;
  const Tensor all = prim::slice(slice->inputs[0], slice->attributes.start, step, shape);

  // The Transpose comes last if it can, where users see it.
  const std::int64_t before = graph::product_of(shape, 0, axis);
  const Shape& own = first.shape();
  for (int at = 0; at <= first.rank(); ++at) {
    if (graph::product_of(own, 0, at) != before) continue;
    const Shape apart = joined(part_of(own, 0, at), Shape{count}, part_of(own, at));
    return with_axes_moved(prim::reshape(all, apart), at, 0);
  }
  const Tensor apart = prim::reshape(all, {before, count, first.size() / before});
  return prim::reshape(with_axes_moved(apart, 1, 0), joined(Shape{count}, own));
}

}  // namespace

Tensor unrepeated(const Tensor& x) {
  if (x->op != Op::Broadcast) return x;
  const Tensor& source = x->inputs[0];
  return prim::reshape(source, joined(Shape(x.rank() - source.rank(), 1), source.shape()));
}

const Tensor& under_reshapes(const Tensor& x) {
  const Tensor* source = &x;
  while ((*source)->op == Op::Reshape && !(*source)->attributes.barrier)
    source = (*source)->inputs.data();
  return *source;
}

Tensor with_axes_moved(const Tensor& x, int from, int to, int count) {
  std::vector<int> order(x.rank());
  std::iota(order.begin(), order.end(), 0);
  const auto at = [&](int axis) { return order.begin() + axis; };
  if (to < from) std::rotate(at(to), at(from), at(from + count));
  if (to > from) std::rotate(at(from), at(from + count), at(to + count));
  return prim::transpose(x, order);
}

Shape with_one_at(Shape shape, int axis) {
  shape[axis] = 1;
  return shape;
}

Tensor flattened_and_restored(const Tensor& x) {
  return prim::reshape(prim::reshape(x, {x.size()}), x.shape());
}

std::int64_t place_in_source(const Tensor& value) {
  const Tensor& slice = under_reshapes(value);
  if (slice->op != Op::Slice) return -1;
  std::int64_t place = 0;
  for (int axis = 0; axis < slice.rank(); ++axis)
    place = place * slice->inputs[0].shape()[axis] + slice->attributes.start[axis];
  return place;
}

std::size_t run_length(const Tensors& parts, std::size_t first) {
  std::size_t end = first + 1;
  const Spacing spacing = end < parts.size() ? spacing_of(parts[first], parts[end]) : Spacing();
  while (spacing.axis >= 0 && end < parts.size() &&
         spacing_of(parts[end - 1], parts[end]) == spacing)
    ++end;
  return end - first;
}

Tensor stacked(const Tensors& parts) {
  const Shape one = joined(Shape{1}, parts[0].shape());
  Tensors pieces;
  for (std::size_t i = 0, count = 0; i < parts.size(); i += count) {
    count = run_length(parts, i);
    pieces.push_back(count == 1
                         ? prim::reshape(parts[i], one)
                         : stack_of_run(parts[i], parts[i + 1], static_cast<std::int64_t>(count)));
  }
  return prim::concat(pieces, 0);
}

}  // namespace steppe::compile
