#include <algorithm>

#include "compile/forms/arranging.h"
#include "compile/forms/forms.h"
#include "graph/prim.h"
#include "graph/primitives/joins.h"
#include "graph/primitives/windows.h"

namespace steppe::compile {
namespace {

using graph::Op;

// Whether the second slice goes on along the axis where the first one ends.
bool continues(const Tensor& slice, const Tensor& next, int axis) {
  if (slice->op != Op::Slice || next->op != Op::Slice || !slice->inputs[0].is(next->inputs[0]) ||
      slice->attributes.step != next->attributes.step)
    return false;
  Shape end = slice->attributes.start;
  end[axis] += slice.shape()[axis] * slice->attributes.step[axis];
  return end == next->attributes.start;
}

Tensor with_neighbours_merged(const Tensors& parts, int axis) {
  Tensors merged;
  for (std::size_t first = 0, end = 1; first < parts.size(); first = end++) {
    const Tensor& part = parts[first];
    std::int64_t length = part.shape()[axis];
    for (; end < parts.size() && continues(parts[end - 1], parts[end], axis); ++end)
      length += parts[end].shape()[axis];
    if (end == first + 1) {
      merged.push_back(part);
      continue;
    }
    Shape shape = part.shape();
    shape[axis] = length;
    merged.push_back(
        prim::slice(part->inputs[0], part->attributes.start, part->attributes.step, shape));
  }
  return merged.size() < parts.size() ? prim::concat(merged, axis) : Tensor();
}

Tensor slice_of_concat(const Tensor& slice, const Tensor& concat) {
  const int axis = concat->attributes.axis;
  const Shape& starts = graph::starts_of_parts(concat, concat->inputs, concat->attributes.axis);
  Shape start = slice->attributes.start;
  const auto index = std::ranges::upper_bound(starts, start[axis]) - starts.begin() - 1;
  const Tensor& part = concat->inputs[index];
  start[axis] -= starts[index];
  const std::int64_t last = start[axis] + (slice.shape()[axis] - 1) * slice->attributes.step[axis];
  if (last < 0 || last >= part.shape()[axis]) return {};
  return prim::slice(part, start, slice->attributes.step, slice.shape());
}

}  // namespace

Tensor rejoin_slices(const Tensor& concat) {
  const Tensors& parts = concat->inputs;
  const int axis = concat->attributes.axis;
  if (Tensor merged = with_neighbours_merged(parts, axis)) return merged;
  const Tensor& first = parts[0];
  if (first.shape()[axis] == 1 && !first->attributes.barrier &&
      std::ranges::all_of(parts, [&](const Tensor& part) { return part.is(first); }))
    return prim::broadcast(first, concat.shape());
  // Cut along one axis, and joined along another.
  if (concat.rank() == kMaxRank || run_length(parts, 0) < parts.size() ||
      std::ranges::any_of(parts, [&](const Tensor& part) { return part.shape() != first.shape(); }))
    return {};
  if (first.shape()[axis] > 1)
    return prim::reshape(with_axes_moved(stacked(parts), 0, axis), concat.shape());
  Shape shape = first.shape();
  shape.erase(shape.begin() + axis);
  Tensors squeezed;
  for (const Tensor& part : parts) squeezed.push_back(prim::reshape(part, shape));
  return with_axes_moved(stacked(squeezed), 0, axis);
}

Tensor join_in_stored_order(const Tensor& concat) {
  const std::vector<int>& order = concat->inputs[0]->attributes.axes;
  Tensors sources;
  for (const Tensor& part : concat->inputs) {
    if (part->op != Op::Transpose || part->attributes.barrier || part->attributes.axes != order ||
        graph::shows_windows(part))
      return {};
    sources.push_back(part->inputs[0]);
  }
  // Single columns would be written an element at a time.
  const int axis = order[concat->attributes.axis];
  if (axis == concat.rank() - 1 && concat.shape()[concat->attributes.axis] == std::ssize(sources))
    return {};
  return prim::transpose(prim::concat(sources, axis), order);
}

Tensor undo_join(const Tensor& slice) {
  const Tensor& join = slice->inputs[0];
  if (slice->attributes.barrier) return {};
  if (join->op == Op::Concat) return slice_of_concat(slice, join);
  const bool unpads = join->op == Op::Pad && slice.shape() == join->inputs[0].shape() &&
                      slice->attributes.start == join->attributes.start &&
                      slice->attributes.step == join->attributes.step;
  return unpads ? join->inputs[0] : Tensor();
}

// Simplifies the Pads that are the gradients of `flip` and of a slice of a slice.
Tensor join_pads(const Tensor& pad) {
  const Tensor& inner = pad->inputs[0];
  Shape start = pad->attributes.start;
  Shape step = pad->attributes.step;
  // A Pad with no room for zeros can only reverse axes, which a Slice does too.
  if (pad.shape() == inner.shape()) return prim::slice(inner, start, step, pad.shape());
  if (inner->op != Op::Pad) return {};
  const Tensor& source = inner->inputs[0];
  for (int axis = 0; axis < pad.rank(); ++axis) {
    start[axis] += inner->attributes.start[axis] * step[axis];
    step[axis] = source.shape()[axis] > 1 ? step[axis] * inner->attributes.step[axis] : 1;
  }
  return prim::pad(source, start, step, pad.shape());
}

}  // namespace steppe::compile
