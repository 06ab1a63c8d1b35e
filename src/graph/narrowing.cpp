#include "graph/narrowing.h"

#include <algorithm>
#include <numeric>

#include "graph/prim.h"
#include "graph/primitive.h"

namespace steppe::graph {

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

// Those that cannot fail, and whose work does not depend on where an element is.
bool may_narrow(Op op) {
  return is_elementwise(op) || op == Op::Dot || op == Op::Reduce || op == Op::Concat ||
         op == Op::Identity || op == Op::Transpose || op == Op::Reshape || op == Op::Broadcast;
}

std::optional<Narrowing> narrowing(const Node& node, const Window& wanted) {
  // Gaps among the last axis's elements leave vectors empty, unless few elements remain.
  constexpr std::int64_t kVector = 8;
  constexpr std::int64_t kFewRemain = 4;
  const Shape& shape = node.spec.shape;
  const std::int64_t size = element_count(wanted.shape);
  if (!may_narrow(node.op) || node.attributes.barrier || size == 0 ||
      2 * size > element_count(shape))
    return std::nullopt;

  const Window part = wanted.around(wanted);
  Narrowing found{Window::whole(shape)};
  for (const Tensor& input : node.inputs) found.operands.push_back(Window::whole(input.shape()));
  for (const Split& split : primitive(node.op).splits(node)) {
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
  if (2 * element_count(found.result.shape) > element_count(shape)) return std::nullopt;
  return found;
}

Attributes narrowed_attributes(const Node& node, const Narrowing& narrowing) {
  Attributes attributes = node.attributes;
  if (node.op == Op::Reshape || node.op == Op::Broadcast) attributes.shape = narrowing.result.shape;
  return attributes;
}

}  // namespace steppe::graph
