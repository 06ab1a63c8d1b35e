#include <algorithm>

#include "compile/forms/arranging.h"
#include "compile/forms/forms.h"
#include "graph/prim.h"

namespace steppe::compile {
namespace {

using graph::Op;

// The limit for the operands of the one chain that reads all the parts.
constexpr std::int64_t kMostStackedParts = 64;
// Element-wise work on a stack is recorded again for each part, which pays only for a few parts.
constexpr std::int64_t kMostPartsWithWork = 8;
constexpr int kDeepestWorkOnStack = 3;
constexpr int kNoStack = -2;
constexpr int kOnlyRepeats = -1;

// Whether `x` stacks a few large parts. Smaller parts are left to pack_alike.
bool is_stack(const Tensor& x) {
  return x->op == Op::Concat && !is_half(x.dtype()) &&
         x.shape()[x->attributes.axis] == std::ssize(x->inputs) &&
         std::ssize(x->inputs) <= kMostStackedParts && x->inputs[0].size() > kMostPackedElements;
}

// If a few element-wise ops make `x` from stacks and broadcasts, the axis of those stacks.
// Otherwise kNoStack, or kOnlyRepeats if there are only broadcasts.
int axis_of_stacks(const Tensor& x, int depth = kDeepestWorkOnStack) {
  if (x->op == Op::Broadcast) return kOnlyRepeats;
  if (is_stack(x)) return x->attributes.axis;
  if (depth == 0 || !graph::is_elementwise(x->op)) return kNoStack;
  int axis = kOnlyRepeats;
  for (const Tensor& input : x->inputs) {
    const int own = axis_of_stacks(input, depth - 1);
    if (own == kNoStack || (own >= 0 && axis >= 0 && own != axis)) return kNoStack;
    axis = std::max(axis, own);
  }
  return axis;
}

// Part `index` of `x`. It has no stack axis, like the parts before they were stacked, so that one
// chain can make and use it.
Tensor part_at(const Tensor& x, int axis, std::int64_t index) {
  if (!graph::is_elementwise(x->op)) {
    Shape shape = x.shape();
    shape.erase(shape.begin() + axis);
    return prim::reshape(prim::slice_axis(x, axis, index, 1), shape);
  }
  Tensors inputs;
  for (const Tensor& input : x->inputs) inputs.push_back(part_at(input, axis, index));
  return graph::record_like(x, std::move(inputs));
}

}  // namespace

Tensor fold_without_stacking(const Tensor& fold) {
  const Tensor& terms = fold->inputs[0];
  const int axis = axis_of_stacks(terms);
  if (axis < 0 || is_half(fold.dtype())) return {};
  const std::int64_t count = terms.shape()[axis];
  const bool folds_parts = fold.shape()[axis] == 1;
  // Along another axis than the last, the parts of a stack cost nothing to write or to read.
  const bool is_interleaved = axis == terms.rank() - 1 && count <= kMostPartsWithWork;
  // Parts that lie interleaved already are quicker stacked than taken apart.
  if (!folds_parts && is_stack(terms) && under_reshapes(terms->inputs[0])->op == Op::Slice)
    return {};
  if (!is_interleaved && !(folds_parts && is_stack(terms))) return {};

  const auto folded = [&](const Tensor& part) {
    return graph::record_like(fold, {prim::reshape(part, with_one_at(terms.shape(), axis))});
  };
  Tensor total;
  Tensors totals;
  for (std::int64_t i = 0; i < count; ++i) {
    const Tensor part = part_at(terms, axis, i);
    if (!folds_parts) totals.push_back(folded(part));
    if (folds_parts) total = total ? prim::apply(fold->attributes.fold, {total, part}) : part;
  }
  return folds_parts ? folded(total) : prim::concat(totals, axis);
}

// A maximum or a product of a few terms, as in pooling by a reshape, joins the chains around it.
Tensor fold_few_terms(const Tensor& fold) {
  // A Reduce multiplies more terms in a wider running total, and element-wise ops could overflow
  // where it does not.
  const std::int64_t most_terms = fold->attributes.fold == Op::Mul ? 2 : 4;
  const Tensor& terms = fold->inputs[0];
  const std::vector<int>& axes = fold->attributes.axes;
  if (fold->attributes.fold == Op::Add || axes.empty() || fold.size() <= kMostPackedElements ||
      terms.size() == 0 || terms.size() > most_terms * fold.size())
    return {};
  Tensor total;
  for (std::int64_t term = 0; term < terms.size() / fold.size(); ++term) {
    Shape start(terms.rank(), 0);
    std::int64_t rest = term;
    for (const int axis : axes) {
      start[axis] = rest % terms.shape()[axis];
      rest /= terms.shape()[axis];
    }
    const Tensor part = prim::slice(terms, start, Shape(terms.rank(), 1), fold.shape());
    total = total ? prim::apply(fold->attributes.fold, {total, part}) : part;
  }
  return total;
}

// One column of a product of two broadcasts, as in the gradient of a weighted stack.
Tensor multiply_only_column(const Tensor& slice) {
  const Tensor& product = slice->inputs[0];
  const auto is_repeated = [](const Tensor& x) { return x->op == Op::Broadcast; };
  if (!graph::multiplies(product->op) || slice.rank() == 0 || slice.shape().back() != 1 ||
      product.shape().back() > kMostPartsWithWork || slice->attributes.barrier ||
      !std::ranges::all_of(product->inputs, is_repeated))
    return {};
  return graph::record_like(product, {graph::record_like(slice, {product->inputs[0]}),
                                      graph::record_like(slice, {product->inputs[1]})});
}

// A stack along the last axis times a vector.
Tensor weigh_without_stacking(const Tensor& dot) {
  const Tensor& stack = dot->inputs[0];
  const Tensor& weights = dot->inputs[1];
  const int last = stack.rank() - 1;
  if (dot->inputs.size() != 2 || !is_stack(stack) || stack->attributes.axis != last ||
      dot->attributes.batch != 0 || dot->attributes.contracted != 1 ||
      dot->attributes.fold != Op::Identity || weights.size() != stack.shape()[last] ||
      weights.size() > kMostPartsWithWork || !is_float(dot.dtype()))
    return {};
  const Tensor terms =
      prim::mul(stack, prim::broadcast(prim::reshape(weights, {weights.size()}), stack.shape()));
  return prim::reshape(prim::reduce(Op::Add, terms, {last}), dot.shape());
}

}  // namespace steppe::compile
