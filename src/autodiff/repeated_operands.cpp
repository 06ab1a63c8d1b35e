#include "autodiff/repeated_operands.h"

#include <algorithm>

#include "graph/prim.h"
#include "graph/primitive.h"
#include "graph/primitives/views.h"
#include "graph/state_lock.h"

namespace steppe::autodiff {
namespace {

using graph::Op;
using Test = std::function<bool(const Tensor&)>;

struct RepeatedPart {
  Tensor source;
  // The part's shape, with length 1 along the axes that it repeats.
  Shape distinct;
};

RepeatedPart without_repeats(const Tensor& part, const Test& may_skip) {
  constexpr std::size_t kMostViews = 8;
  Tensors views;
  Tensor source = part;
  for (; (source->op == Op::Reshape || source->op == Op::Broadcast) && views.size() < kMostViews &&
         may_skip(source);
       source = Tensor(source->inputs[0]))
    views.push_back(source);
  std::optional<graph::Layout> layout = graph::Layout::c_order(source.shape());
  for (auto view = views.rbegin(); layout && view != views.rend(); ++view)
    layout = graph::view_layout(*view->node(), *layout);
  Shape distinct = part.shape();
  for (int axis = 0; layout && axis + 1 < part.rank(); ++axis) {
    if (layout->strides[axis] == 0) distinct[axis] = 1;
  }
  if (!layout || element_count(distinct) != source.size()) return {part, part.shape()};
  return {source, distinct};
}

// Splits the operand into parts. Empty unless skipping the repeats saves more than the extra pass
// over the cotangent that each further part costs. The two limits are estimates: a pass is taken to
// cost as much as 8 more columns in the product.
std::vector<RepeatedPart> parts_of(const Tensor& operand, const Test& may_skip) {
  constexpr std::int64_t kLeastRepeats = 4, kDepthOfAPass = 8;
  const graph::StateLock lock;  // Another thread may be evaluating them.
  const bool is_join = operand->op == Op::Concat &&
                       operand->attributes.axis == operand.rank() - 1 && may_skip(operand);
  const Tensors given = is_join ? operand->inputs : Tensors{operand};
  std::vector<RepeatedPart> parts;
  std::int64_t spared = 0;
  for (const Tensor& part : given) {
    parts.push_back(without_repeats(part, may_skip));
    if (kLeastRepeats * parts.back().source.size() <= part.size()) spared += part.shape().back();
  }
  if (spared == 0 || spared < kDepthOfAPass * (std::ssize(parts) - 1)) parts.clear();
  return parts;
}

}  // namespace

std::vector<std::pair<Tensor, Tensor>> gradient_of_repeated_operand(const Recorded& dot,
                                                                    const Tensor& cotangent,
                                                                    const Test& is_active,
                                                                    const Test& may_skip) {
  const graph::Attributes& attributes = dot.node->attributes;
  const Tensor& weights = dot.inputs[1];
  if (attributes.batch > 0 || attributes.contracted != 1 || dot.inputs.size() != 2 ||
      is_half(weights.dtype()) || dot.inputs[0].size() == 0)
    return {};
  std::vector<std::pair<Tensor, Tensor>> terms;
  Tensors for_weights;
  std::int64_t start = 0;
  for (const auto& [source, distinct] : parts_of(dot.inputs[0], may_skip)) {
    std::vector<int> repeated;
    for (int axis = 0; axis + 1 < std::ssize(distinct); ++axis) {
      if (distinct[axis] != cotangent.shape()[axis]) repeated.push_back(axis);
    }
    const Tensor total = prim::reduce(Op::Add, cotangent, repeated);
    const Tensors inputs{prim::reshape(source, distinct),
                         prim::slice_axis(weights, 0, start, distinct.back())};
    const auto gradient = [&](int operand) {
      return graph::primitive(Op::Dot).gradient({attributes, inputs, total, total, operand});
    };
    if (is_active(dot.inputs[0]) && is_active(source))
      terms.emplace_back(source, prim::reshape(gradient(0), source.shape()));
    if (is_active(weights)) for_weights.push_back(gradient(1));
    start += distinct.back();
  }
  if (!for_weights.empty()) terms.emplace_back(weights, prim::concat(for_weights, 0));
  return terms;
}

}  // namespace steppe::autodiff
