#include "compile/forms/progression.h"

#include <algorithm>
#include <cmath>

namespace steppe::compile {
namespace {

using graph::Op;

// Every dtype of four bytes or more holds the numbers up to here exactly.
constexpr std::int64_t kLargestExact = 1 << 24;
constexpr int kDeepestProgression = 10;

std::optional<Progression> progression_within(const Tensor& x, int depth);

std::optional<Progression> viewed(const Tensor& view, Progression inner) {
  if (inner.axis < 0) return inner;
  const Tensor& source = view->inputs[0];
  const graph::Attributes& a = view->attributes;
  switch (view->op) {
    case Op::Broadcast: inner.axis += view.rank() - source.rank(); return inner;
    case Op::Transpose:
      inner.axis = std::ranges::find(a.axes, inner.axis) - a.axes.begin();
      return inner;
    case Op::Slice:
      return Progression{inner.first + inner.step * a.start[inner.axis],
                         view.shape()[inner.axis] > 1 ? inner.step * a.step[inner.axis] : 0,
                         inner.axis};
    default:
      inner.axis = axis_after_reshape(source.shape(), view.shape(), inner.axis);
      return inner.axis < 0 ? std::nullopt : std::optional(inner);
  }
}

std::optional<Progression> combined(Op op, const Progression& a, const Progression& b) {
  const int axis = std::max(a.axis, b.axis);
  const bool both_vary = a.axis >= 0 && b.axis >= 0;
  if (both_vary && (op == Op::Mul || a.axis != b.axis)) return std::nullopt;
  if (op == Op::Mul)
    return Progression{a.first * b.first, a.step * b.first + b.step * a.first, axis};
  const int sign = op == Op::Add ? 1 : -1;
  return Progression{a.first + sign * b.first, a.step + sign * b.step, axis};
}

std::optional<Progression> unchecked_progression(const Tensor& x, int depth) {
  const auto operand = [&](int i) { return progression_within(x->inputs[i], depth - 1); };
  switch (x->op) {
    case Op::Iota: return Progression{0, 1, 0};
    case Op::Constant: {
      const double value = graph::known_fill(x).value_or(0);
      if (value != std::floor(value) || std::abs(value) > kLargestExact) return std::nullopt;
      return Progression{static_cast<std::int64_t>(value)};
    }
    case Op::Cast: return operand(0);
    case Op::Broadcast:
    case Op::Reshape:
    case Op::Transpose:
    case Op::Slice: {
      const auto inner = operand(0);
      return inner ? viewed(x, *inner) : std::nullopt;
    }
    case Op::Add:
    case Op::Sub:
    case Op::Mul: {
      const auto a = operand(0);
      const auto b = a ? operand(1) : std::nullopt;
      return a && b ? combined(x->op, *a, *b) : std::nullopt;
    }
    default: return std::nullopt;
  }
}

std::optional<Progression> progression_within(const Tensor& x, int depth) {
  if (depth == 0 || size_of(x.dtype()) < 4 || is_unsigned(x.dtype())) return std::nullopt;
  const std::optional<Progression> found = unchecked_progression(x, depth);
  if (!found ||
      std::max({std::abs(found->first), std::abs(found->step), found->count(x)}) > kLargestExact ||
      std::abs(found->last(x)) > kLargestExact)
    return std::nullopt;
  return found->step == 0 || found->count(x) == 1 ? Progression{found->first} : *found;
}

}  // namespace

std::optional<Progression> progression_of(const Tensor& x) {
  return progression_within(x, kDeepestProgression);
}

int axis_after_reshape(const Shape& from, const Shape& to, int axis) {
  const std::int64_t before = graph::product_of(from, 0, axis);
  for (int i = 0; i < std::ssize(to); ++i) {
    if (to[i] == from[axis] && graph::product_of(to, 0, i) == before) return i;
  }
  return -1;
}

}  // namespace steppe::compile
