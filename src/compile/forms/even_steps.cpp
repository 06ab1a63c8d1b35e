#include <algorithm>

#include "compile/forms/arranging.h"
#include "compile/forms/forms.h"
#include "compile/forms/progression.h"
#include "graph/prim.h"
#include "graph/size_log.h"
#include "graph/traverse.h"

namespace steppe::compile {
namespace {

using graph::Op;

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

Tensor pick_known_number(const Tensor& slice) {
  const auto number = slice.size() == 1 ? progression_of(slice) : std::nullopt;
  return number ? prim::full_like(slice, static_cast<double>(number->first)) : Tensor();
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

Tensor unflatten_indices(const Tensor& lookup) {
  const Tensor& indices = under_reshapes(lookup->inputs[1]);
  if (lookup->attributes.batch != 0 || indices.is(lookup->inputs[1]) ||
      indices->op != Op::Broadcast || !progression_of(indices))
    return {};
  Tensors inputs = lookup->inputs;
  inputs[1] = indices;
  if (indices.rank() + inputs[0].rank() > kMaxRank) return {};
  if (lookup->op == Op::Scatter) {
    inputs[2] = prim::reshape(inputs[2],
                              graph::joined(indices.shape(), graph::part_of(inputs[0].shape(), 1)));
  }
  const Tensor made = graph::record_like(lookup, std::move(inputs));
  return lookup->op == Op::Scatter ? made : prim::reshape(made, lookup.shape());
}

Tensor fold_at_repeated_indices(const Tensor& scatter) {
  const Tensor& indices = scatter->inputs[1];
  const Op fold = scatter->attributes.fold;
  if (indices->op != Op::Broadcast || scatter->inputs.size() != 3 || !is_float(scatter.dtype()) ||
      is_half(scatter.dtype()) || fold == Op::Identity || fold == Op::Mul)
    return {};
  Shape distinct = unrepeated(indices).shape();
  std::vector<int> repeating;
  for (int axis = scatter->attributes.batch; axis < indices.rank(); ++axis) {
    if (distinct[axis] != indices.shape()[axis]) repeating.push_back(axis);
  }
  if (repeating.empty()) return {};
  std::copy_n(indices.shape().begin(), scatter->attributes.batch, distinct.begin());
  return graph::record_like(scatter,
                            {scatter->inputs[0], prim::broadcast(unrepeated(indices), distinct),
                             prim::reduce(fold, scatter->inputs[2], repeating)});
}

// Settles `ids < 0` and `maximum(ids, 0)` for ids that count upwards from 0 or more. Segment ops
// use both to leave out negative ids.
Tensor compare_counts_with_zero(const Tensor& comparison) {
  const Tensor& x = comparison->inputs[0];
  if (is_float(x.dtype()) || !graph::is_zeros(comparison->inputs[1])) return {};
  const auto counts = progression_of(under_reshapes(x));
  if (!counts || counts->first < 0 || counts->step <= 0) return {};
  graph::depend_on_sign(counts->first);
  graph::depend_on_sign(counts->step);
  return comparison->op == Op::Max ? x : prim::full_like(comparison, 0);
}

}  // namespace steppe::compile
