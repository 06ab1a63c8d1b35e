#include "graph/narrowing.h"

#include <algorithm>
#include <numeric>

#include "graph/prim.h"
#include "graph/primitive.h"
#include "graph/size_log.h"
#include "graph/state_lock.h"

namespace steppe::graph {
namespace {

// A Concat or a Pad has put the operand at `start` along the axis. This narrows the operand to what
// lies in `kept`.
void keep_overlap(const Window& kept, int axis, std::int64_t start, Window& operand) {
  const auto within = [&](std::int64_t position) {
    depend_on_sign(position - start);
    depend_on_sign(start + operand.shape[axis] - position);
    return std::clamp<std::int64_t>(position - start, 0, operand.shape[axis]);
  };
  const std::int64_t first = within(kept.start[axis]);
  operand.shape[axis] = within(kept.start[axis] + kept.shape[axis]) - first;
  operand.start[axis] = operand.shape[axis] > 0 ? first : 0;
}

// Narrows a Concat or a Pad along the axes that it lengthens, for which it has no splits.
void narrow_join(const Node& join, const Window& part, PartOfOp& found) {
  const Attributes& a = join.attributes;
  for (int axis = 0; axis < std::ssize(part.shape); ++axis) {
    const bool is_joined =
        join.op == Op::Concat
            ? axis == a.axis
            : join.inputs[0].shape()[axis] < join.spec.shape[axis] && a.step[axis] == 1;
    if (!is_joined || part.step[axis] != 1) continue;
    std::int64_t start = join.op == Op::Pad ? a.start[axis] : 0;
    for (std::size_t i = 0; i < join.inputs.size(); ++i) {
      keep_overlap(part, axis, start, found.operands[i]);
      start += join.inputs[i].shape()[axis];
    }
    found.result.start[axis] = part.start[axis];
    found.result.shape[axis] = part.shape[axis];
  }
}

bool slides(Op op) { return op == Op::Windows || op == Op::PickAtMax; }

// Narrows along the axes that windows slide on: it keeps the wanted windows, and just the part of
// the operand that they cover.
void narrow_windows(const Sliding& sliding, const Window& part, PartOfOp& found) {
  for (int i = 0; i < sliding.rank(); ++i) {
    const int axis = sliding.axis + i;
    if (part.shape[axis] == found.result.shape[axis]) continue;
    found.result.start[axis] = part.start[axis];
    found.result.step[axis] = part.step[axis];
    found.result.shape[axis] = part.shape[axis];
    for (Window& operand : found.operands) {
      operand.start[axis] = part.start[axis] * sliding.strides[i];
      operand.shape[axis] =
          (part.shape[axis] - 1) * part.step[axis] * sliding.strides[i] + sliding.span(i);
    }
  }
}

// The splits along which the node may be narrowed. A Gather loses those that would skip an index,
// whose error must still be raised. Ops on windows gain those along their channels.
std::vector<Split> narrowing_splits(const Node& node) {
  std::vector<Split> splits = primitive(node.op).splits(node);
  if (node.op == Op::Gather) {
    const StateLock lock;
    const Tensor& indices = node.inputs[1];
    const Shape distinct =
        indices->op == Op::Broadcast ? indices->inputs[0].shape() : indices.shape();
    std::erase_if(splits, [&](const Split& split) {
      const std::ptrdiff_t axis = split.operands[1] - indices.rank() + std::ssize(distinct);
      // Narrowing a table to some columns would make its gradient dense instead of row-sparse.
      if (split.operands[1] == kWhole) return node.attributes.batch == 0;
      return axis >= 0 && distinct[axis] > 1;
    });
  }
  if (!slides(node.op)) return splits;
  const Sliding& sliding = node.attributes.sliding;
  for (int axis = sliding.axis + sliding.rank(); axis < node.inputs[0].rank(); ++axis) {
    splits.push_back({std::vector<int>(node.inputs.size(), axis),
                      {node.op == Op::Windows ? axis + sliding.rank() : axis}});
  }
  return splits;
}

}  // namespace

Window Window::whole(const Shape& shape) {
  return {Shape(shape.size(), 0), Shape(shape.size(), 1), shape};
}

Window Window::of_slice(const Tensor& slice) {
  return {slice->attributes.start, slice->attributes.step, slice.shape()};
}

Window Window::of_pad(const Tensor& pad) {
  return {pad->attributes.start, pad->attributes.step, pad->inputs[0].shape()};
}

Window Window::then(const Window& inner) const {
  Window both = inner;
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    both.start[axis] = start[axis] + inner.start[axis] * step[axis];
    both.step[axis] = inner.shape[axis] > 1 ? step[axis] * inner.step[axis] : 1;
  }
  return both;
}

Window Window::locate(const Window& other) const {
  Window inner = other;
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    inner.start[axis] = (other.start[axis] - start[axis]) / step[axis];
    inner.step[axis] = other.shape[axis] > 1 ? other.step[axis] / step[axis] : 1;
  }
  return inner;
}

Window Window::around(const Window& other) const {
  Window hull = other;
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    const auto stride = [&](const Window& w) { return w.shape[axis] > 1 ? w.step[axis] : 0; };
    const auto last = [&](const Window& w) {
      return w.start[axis] + (w.shape[axis] - 1) * stride(w);
    };
    const auto [low, high] =
        std::minmax({start[axis], last(*this), other.start[axis], last(other)});
    const std::int64_t spacing =
        std::gcd(std::gcd(stride(*this), stride(other)), start[axis] - other.start[axis]);
    hull.start[axis] = low;
    hull.step[axis] = std::max<std::int64_t>(spacing, 1);
    hull.shape[axis] = (high - low) / hull.step[axis] + 1;
  }
  return hull;
}

Tensor Window::of(const Tensor& x) const { return prim::slice(x, start, step, shape); }

Tensor Window::placed(const Tensor& x, const Shape& whole_shape) const {
  return prim::pad(x, start, step, whole_shape);
}

// The ops whose results do not depend on an element's position.
bool may_narrow(Op op) {
  constexpr Op kOthers[] = {Op::Dot,    Op::Reduce,    Op::Concat,     Op::Pad,
                            Op::Cumsum, Op::ArgMax,    Op::ArgSort,    Op::TopK,
                            Op::Gather, Op::PickAtMax, Op::SumProducts};
  return is_elementwise(op) || is_view(op) || is_fourier(op) || std::ranges::count(kOthers, op) > 0;
}

std::optional<PartOfOp> narrowing(const Node& node, const Window& wanted, bool by_any_share) {
  // Narrowing the last axis pays only if the part is contiguous and fills a vector, or is at most a
  // quarter of the axis. Both limits are estimates.
  constexpr std::int64_t kVector = 8;
  constexpr std::int64_t kFewRemain = 4;
  const Shape& shape = node.spec.shape;
  const std::int64_t size = element_count(wanted.shape);
  const std::int64_t most = by_any_share ? element_count(shape) - 1 : element_count(shape) / 2;
  if (!may_narrow(node.op) || node.attributes.barrier || size == 0 || size > most)
    return std::nullopt;

  const Window part = wanted.around(wanted);
  if (node.op == Op::Slice)
    return PartOfOp{part, {Window{node.attributes.start, node.attributes.step, shape}.then(part)}};
  PartOfOp found{Window::whole(shape)};
  for (const Tensor& input : node.inputs) found.operands.push_back(Window::whole(input.shape()));
  for (const Split& split : narrowing_splits(node)) {
    const int axis = split.results[0];
    if (axis < 0 || found.result.shape[axis] == part.shape[axis]) continue;
    bool is_worthwhile = axis + 1 < std::ssize(shape) ||
                         (part.step[axis] == 1 && part.shape[axis] >= kVector) ||
                         kFewRemain * part.shape[axis] <= shape[axis];
    for (std::size_t i = 0; i < node.inputs.size(); ++i) {
      const int own = split.operands[i];
      is_worthwhile = is_worthwhile &&
                      (own == kWhole || (own >= 0 && node.inputs[i].shape()[own] == shape[axis]));
    }
    if (!is_worthwhile) continue;
    const auto cut = [&](Window& window, int along) {
      window.start[along] = part.start[axis];
      window.step[along] = part.step[axis];
      window.shape[along] = part.shape[axis];
    };
    cut(found.result, axis);
    for (std::size_t i = 0; i < node.inputs.size(); ++i) {
      if (split.operands[i] >= 0) cut(found.operands[i], split.operands[i]);
    }
  }
  if (node.op == Op::Concat || node.op == Op::Pad) narrow_join(node, part, found);
  if (slides(node.op)) narrow_windows(node.attributes.sliding, part, found);
  if (element_count(found.result.shape) > most) return std::nullopt;
  return found;
}

Attributes narrowed_attributes(const Node& node, const PartOfOp& narrowing) {
  Attributes attributes = node.attributes;
  const Window& result = narrowing.result;
  if (!attributes.shape.empty()) attributes.shape = result.shape;
  for (int i = 0; i < attributes.sliding.rank(); ++i)
    attributes.sliding.strides[i] *= result.step[attributes.sliding.axis + i];
  if (node.op == Op::Slice) {
    std::ranges::fill(attributes.start, 0);
    std::ranges::fill(attributes.step, 1);
  }
  for (std::size_t axis = 0; node.op == Op::Pad && axis < result.shape.size(); ++axis) {
    const Window& inside = narrowing.operands[0];
    attributes.start[axis] = inside.shape[axis] == 0
                                 ? 0
                                 : attributes.start[axis] + inside.start[axis] - result.start[axis];
  }
  return attributes;
}

}  // namespace steppe::graph
