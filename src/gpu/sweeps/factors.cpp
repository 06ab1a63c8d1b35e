#include "gpu/sweeps/factors.h"

#include <algorithm>

#include "graph/prim.h"
#include "graph/primitives/views.h"
#include "graph/traverse.h"

namespace steppe::gpu {

using graph::Op;

Factors Factoring::add(const Shape& shape) {
  Factors added;
  for (const std::int64_t length : shape) {
    if (length == 1) continue;
    added.push_back(static_cast<int>(factors_.size()));
    factors_.push_back({length, {}});
  }
  return added;
}

Factors Factoring::finest(const Factors& factors) const {
  Factors found;
  for (const int factor : factors) {
    const Factors& parts = factors_[factor].parts;
    found = graph::joined(found, parts.empty() ? Factors{factor} : finest(parts));
  }
  return found;
}

Shape Factoring::lengths(const Factors& factors) const {
  Shape shape;
  for (const int factor : finest(factors)) shape.push_back(factors_[factor].length);
  return shape;
}

bool Factoring::has_any(const Factors& factors, const Factors& some) const {
  const Factors all = finest(factors);
  return std::ranges::any_of(finest(some), [&](int x) { return std::ranges::count(all, x) > 0; });
}

bool Factoring::has_all(const Factors& factors, const Factors& some) const {
  return std::ranges::all_of(finest(some), [&](int x) { return has_any(factors, {x}); });
}

std::optional<Factors> Factoring::of_axes(const Factors& factors, const Shape& shape,
                                          const std::vector<int>& axes) {
  // How many factors lie before the axis.
  const auto start_of = [&](int axis) -> std::optional<std::size_t> {
    std::int64_t left = element_count(graph::part_of(shape, 0, axis));
    std::size_t count = 0;
    for (const int factor : finest(factors)) {
      if (left == 1) break;
      const std::int64_t length = factors_[factor].length;
      ++count;
      if (left % length == 0) {
        left /= length;
        continue;
      }
      if (length % left != 0) return {};
      Factors parts = add({left, length / left});
      factors_[factor].parts = std::move(parts);
      break;
    }
    return count;
  };
  Factors found;
  for (const int axis : axes) {
    const std::optional<std::size_t> first = start_of(axis), end = start_of(axis + 1);
    if (!first || !end) return {};
    found = graph::joined(found, graph::part_of(finest(factors), *first, *end));
  }
  return found;
}

std::optional<Factors> Factoring::of_axes(const Factors& factors, const Shape& shape, int first,
                                          int end) {
  return of_axes(factors,
                 {element_count(graph::part_of(shape, 0, first)),
                  element_count(graph::part_of(shape, first, end))},
                 {1});
}

std::optional<Factors> Factoring::of_operand(const Tensor& view, const Factors& of_view) {
  if (view->op == Op::Reshape) return of_view;
  if (view->op == Op::Transpose)
    return of_axes(of_view, view.shape(), graph::inverse_order(view->attributes.axes));
  const Tensor& operand = view->inputs[0];
  std::vector<int> kept;
  for (int axis = 0; axis < operand.rank(); ++axis) {
    if (operand.shape()[axis] != 1) kept.push_back(axis + view.rank() - operand.rank());
  }
  return of_axes(of_view, view.shape(), kept);
}

std::optional<Factors> Factoring::of_view(const Tensor& view, const Factors& of_operand) {
  if (view->op == Op::Reshape) return of_operand;
  return of_axes(of_operand, view->inputs[0].shape(), view->attributes.axes);
}

Tensor Factoring::arranged(const Tensor& value, const Factors& own, const Factors& wanted) const {
  const Factors has = finest(own);
  std::vector<int> order;
  Shape shape;
  for (const int factor : finest(wanted)) {
    const auto found = std::ranges::find(has, factor);
    if (found != has.end()) order.push_back(static_cast<int>(found - has.begin()));
    shape.push_back(found != has.end() ? factors_[factor].length : 1);
  }
  return prim::reshape(prim::transpose(prim::reshape(value, lengths(has)), order), shape);
}

}  // namespace steppe::gpu
