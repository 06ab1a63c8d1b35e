#include "compile/rules.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>

#include "compile/forms/arranging.h"
#include "compile/forms/forms.h"
#include "compile/forms/progression.h"
#include "compile/observer.h"
#include "graph/interpreter.h"
#include "graph/narrowing.h"
#include "graph/prim.h"
#include "graph/primitives/quantised_dot.h"
#include "graph/size_log.h"
#include "graph/traverse.h"

namespace steppe::compile {
namespace {

using graph::is_zeros;
using graph::known_fill;
using graph::Op;

// An op on no elements, or with none in its result.
Tensor fold_empty(const Tensor& x) {
  if (x.size() == 0 && x->op != Op::Broadcast) return prim::full_like(x, 0);
  if (x.size() == 0) return known_fill(x) ? Tensor() : prim::full_like(x, 0);
  if (x->op == Op::Scatter) return x->inputs[1].size() == 0 ? x->inputs[0] : Tensor();
  if ((x->op != Op::Reduce && x->op != Op::Dot && x->op != Op::Pad) || x->inputs[0].size() != 0) {
    return {};
  }
  if (x->inputs.size() == 3) return x->inputs[2];
  return prim::full_like(x, x->attributes.fold == Op::Mul ? 1 : 0);
}

// Whether `x` is a sum, a product or a quotient of its operands, apart from float32's rounding.
bool is_plain_arithmetic(const Tensor& x) {
  const Op op = x->op;
  const bool keeps_value =
      op == Op::Cast && (is_float(x.dtype()) || !is_float(x->inputs[0].dtype()));
  return size_of(x.dtype()) >= 4 && !is_unsigned(x.dtype()) &&
         (keeps_value || op == Op::Neg || op == Op::Add || op == Op::Sub || op == Op::Mul ||
          op == Op::Div);
}

Tensor fold_constants(const Tensor& x) {
  const auto is_constant = [](const Tensor& input) { return input->op == Op::Constant; };
  if (!std::ranges::all_of(x->inputs, is_constant)) return {};
  // A constant may come from a length, as the sum of that many ones does. A plan for many sizes can
  // follow it only through plain arithmetic. See graph/size_log.h.
  for (const Tensor& input : x->inputs) {
    if (!is_plain_arithmetic(x))
      graph::depend_on_value(static_cast<std::int64_t>(input->attributes.bits));
  }
  graph::Attributes attributes{.dtype = x.dtype()};
  std::memcpy(&attributes.bits, graph::interpret({{}, {x}}, {})[0].data(), x.spec().bytes());
  return graph::record(Op::Constant, {}, std::move(attributes));
}

// Work on repeated values is done once, and its result repeated.
Tensor sink_broadcasts(const Tensor& x) {
  const auto is_repeated = [](const Tensor& input) { return input->op == Op::Broadcast; };
  if (!std::ranges::all_of(x->inputs, is_repeated)) return {};
  Shape common;
  for (const Tensor& input : x->inputs) {
    const Shape& shape = input->inputs[0].shape();
    if (shape.size() > common.size())
      common.insert(common.begin(), shape.size() - common.size(), 1);
    std::transform(shape.rbegin(), shape.rend(), common.rbegin(), common.rbegin(),
                   [](std::int64_t a, std::int64_t b) { return std::max(a, b); });
  }
  if (common == x.shape()) return {};
  Tensors inputs;
  for (const Tensor& input : x->inputs) inputs.push_back(prim::broadcast(input->inputs[0], common));
  return prim::broadcast(graph::record_like(x, inputs), x.shape());
}

Tensor join_views(const Tensor& x) {
  if (x->attributes.barrier) return {};
  const Tensor& inner = x->inputs[0];
  const graph::Attributes& outer = x->attributes;
  const bool only_relabels = x->op == Op::Reshape || x->op == Op::Broadcast;
  if (x->op == Op::Identity || (only_relabels && x.shape() == inner.shape())) return inner;
  if (x->op == Op::Reshape && inner->op == Op::Constant) return prim::broadcast(inner, x.shape());
  if (inner->op == Op::Broadcast && inner->inputs[0].size() == 1) {
    return prim::broadcast(prim::reshape(inner->inputs[0], {}), x.shape());
  }
  if (inner->op != x->op || x->op == Op::Windows || inner->attributes.barrier) return {};

  const Tensor& source = inner->inputs[0];
  if (x->op == Op::Broadcast) return prim::broadcast(source, x.shape());
  if (x->op == Op::Reshape) return prim::reshape(source, x.shape());
  if (x->op == Op::Transpose) {
    std::vector<int> order;
    for (const int axis : outer.axes) order.push_back(inner->attributes.axes[axis]);
    return prim::transpose(source, order);
  }
  return graph::Window::of_slice(inner).then(graph::Window::of_slice(x)).of(source);
}

Tensor use_identities(const Tensor& x) {
  const Tensor& a = x->inputs.front();
  const Tensor& b = x->inputs.back();
  const std::optional<double> left = known_fill(a);
  const std::optional<double> right = known_fill(b);
  switch (x->op) {
    case Op::Cast: {
      const bool returns = x.dtype() == DType::Float32 && a.dtype() == DType::Float64 &&
                           a->op == Op::Cast && a->inputs[0].dtype() == x.dtype();
      return a.dtype() == x.dtype() ? a : returns ? a->inputs[0] : Tensor();
    }
    case Op::Neg:
    case Op::Not: return a->op == x->op ? a->inputs[0] : Tensor();
    case Op::Add:
      if (left == 0.0 || right == 0.0) return left == 0.0 ? b : a;
      if (b->op == Op::Neg) return prim::sub(a, b->inputs[0]);
      return a->op == Op::Neg ? prim::sub(b, a->inputs[0]) : Tensor();
    case Op::Sub: return right == 0.0 ? a : Tensor();
    case Op::Mul: return left == 1.0 ? b : right == 1.0 ? a : Tensor();
    case Op::Div: {
      // Only a power of two has an exact reciprocal.
      int exponent = 0;
      const bool exact = right && std::frexp(*right, &exponent) == 0.5 && std::abs(exponent) < 14;
      return exact ? prim::mul(a, prim::full_like(b, 1 / *right)) : Tensor();
    }
    case Op::Select:
      if (left == 0.0) return b;
      if (left || x->inputs[1].is(b)) return x->inputs[1];
      return a->op == Op::Not ? prim::select(a->inputs[0], b, x->inputs[1]) : Tensor();
    default: return {};
  }
}

// A guarded multiplication or division becomes a plain one where a constant operand shows that no
// zero can meet an infinity or NaN.
Tensor drop_zero_guards(const Tensor& x) {
  const Tensor& a = x->inputs[0];
  const Tensor& b = x->inputs[1];
  const bool is_symmetric = x->op == Op::MulAbsorbing;
  if (is_zeros(a)) return a;
  if (is_symmetric && is_zeros(b)) return b;
  const auto is_ordinary = [](const Tensor& value) {
    return std::isnormal(known_fill(value).value_or(0));
  };
  if (!is_ordinary(a) && !is_ordinary(b)) return {};
  graph::depend_on_sign(known_fill(is_ordinary(a) ? a : b) < 0.0 ? -1 : 1);
  return x->op == Op::DivOrZero ? prim::div(a, b) : prim::mul(a, b);
}

Tensor drop_trivial_reduce(const Tensor& x) {
  const Tensor& input = x->inputs[0];
  std::vector<int> axes = x->attributes.axes;
  if (std::erase_if(axes, [&](int axis) { return input.shape()[axis] == 1; }) == 0) return {};
  return prim::reduce(x->attributes.fold, input, axes);
}

// A reshape that leaves the folded axes alone comes afterwards, so the fold sees what it adds up.
Tensor fold_before_reshaping(const Tensor& x) {
  const Tensor& terms = x->inputs[0];
  const Tensor& source = under_reshapes(terms);
  if (source.is(terms)) return {};
  graph::Attributes attributes = x->attributes;
  for (int& axis : attributes.axes) {
    axis = axis_after_reshape(terms.shape(), source.shape(), axis);
    if (axis < 0) return {};
  }
  return prim::reshape(graph::record_like(x, {source}, std::move(attributes)), x.shape());
}

Tensor negate_after_summing(const Tensor& x) {
  if (x->attributes.fold != Op::Add || x->inputs[0]->op != Op::Neg) return {};
  return prim::neg(graph::record_like(x, x->inputs[0]->inputs));
}

// Short runs of adjacent terms, as in a group of channels, leave vectors empty. So the other axes
// are summed first, with those runs side by side.
Tensor sum_long_axes_first(const Tensor& x) {
  constexpr std::int64_t kShortRun = 32;
  if (size_of(x.dtype()) < 4) return {};
  const Tensor& terms = x->inputs[0];
  std::vector<int> outer = x->attributes.axes;
  std::vector<int> inner;
  std::int64_t run = 1;
  for (int axis = x.rank() - 1; axis >= 0 && x.shape()[axis] == 1; --axis) {
    if (std::erase(outer, axis) > 0) inner.insert(inner.begin(), axis);
    run *= terms.shape()[axis];
  }
  if (inner.empty() || run >= kShortRun || terms.size() < kShortRun * run * x.size()) return {};
  return prim::reduce(x->attributes.fold, prim::reduce(x->attributes.fold, terms, outer), inner);
}

Tensor tidy_concat(const Tensor& x) {
  const int axis = x->attributes.axis;
  Tensors parts;
  for (const Tensor& part : x->inputs) {
    if (part.size() != 0) parts.push_back(part);
  }
  return parts.size() == x->inputs.size() && parts.size() > 1 ? Tensor()
                                                              : prim::concat(parts, axis);
}

template <Op... kOps>
constexpr bool is_one_of(Op op) {
  return ((op == kOps) || ...);
}

constexpr Rule kRules[] = {
    {"fold_empty", [](Op) { return true; }, fold_empty},
    {"fold_constants", graph::is_elementwise, fold_constants},
    {"sink_broadcasts", graph::is_elementwise, sink_broadcasts},
    {"join_views", graph::is_view, join_views},
    {"undo_join", is_one_of<Op::Slice>, undo_join},
    {"join_pads", is_one_of<Op::Pad>, join_pads},
    {"broadcast_last", is_one_of<Op::Reshape, Op::Transpose, Op::Slice>, broadcast_last},
    {"pick_known_number", is_one_of<Op::Slice>, pick_known_number},
    {"multiply_only_diagonal", is_one_of<Op::Slice>, multiply_only_diagonal},
    {"multiply_only_column", is_one_of<Op::Slice>, multiply_only_column},
    {"use_identities", graph::is_elementwise, use_identities},
    {"drop_zero_guards", is_one_of<Op::MulOrZero, Op::DivOrZero, Op::MulAbsorbing>,
     drop_zero_guards},
    {"multiply_out_power", is_one_of<Op::Pow>, multiply_out_power},
    {"compare_without_extremum", is_one_of<Op::Equal>, compare_without_extremum},
    {"drop_trivial_reduce", is_one_of<Op::Reduce>, drop_trivial_reduce},
    {"fold_before_reshaping", is_one_of<Op::Reduce>, fold_before_reshaping},
    {"negate_after_summing", is_one_of<Op::Reduce>, negate_after_summing},
    {"fold_unrepeated", is_one_of<Op::Reduce>, fold_unrepeated},
    {"fold_without_stacking", is_one_of<Op::Reduce>, fold_without_stacking},
    {"fold_few_terms", is_one_of<Op::Reduce>, fold_few_terms},
    {"contract_broadcasts", is_one_of<Op::Reduce>, contract_broadcasts},
    {"tidy_concat", is_one_of<Op::Concat>, tidy_concat},
    {"rejoin_slices", is_one_of<Op::Concat>, rejoin_slices},
    {"join_in_stored_order", is_one_of<Op::Concat>, join_in_stored_order},
    {"multiply_unrepeated", is_one_of<Op::Dot>, multiply_unrepeated},
    {"multiply_parts_apart", is_one_of<Op::Dot>, multiply_parts_apart},
    {"multiply_windows", is_one_of<Op::Dot>, multiply_windows},
    {"add_product_as_windows", is_one_of<Op::AddWindows>, add_product_as_windows},
    {"look_up_one_hot", is_one_of<Op::Dot>, look_up_one_hot},
    {"sum_instead_of_ones", is_one_of<Op::Dot>, sum_instead_of_ones},
    {"weigh_without_stacking", is_one_of<Op::Dot>, weigh_without_stacking},
    {"slice_at_even_steps", is_one_of<Op::Gather>, slice_at_even_steps},
    {"pad_at_even_steps", is_one_of<Op::Scatter>, pad_at_even_steps},
    {"unflatten_indices", is_one_of<Op::Gather, Op::Scatter>, unflatten_indices},
    {"fold_at_repeated_indices", is_one_of<Op::Scatter>, fold_at_repeated_indices},
    {"compare_counts_with_zero", is_one_of<Op::Less, Op::Max>, compare_counts_with_zero},
    {"drop_passed_check", is_one_of<Op::CheckIndex>, drop_passed_check},
    {"use_known_offsets", is_one_of<Op::SliceAt, Op::UpdateSlice>, use_known_offsets},
    {"add_to_cleared_block", is_one_of<Op::UpdateSlice>, add_to_cleared_block},
    {"restack_updated_part", is_one_of<Op::UpdateSlice>, restack_updated_part},
    {"add_blocks_in_place", is_one_of<Op::Add>, add_blocks_in_place},
    {"pool_before_rectifying", is_one_of<Op::PickAtMax>, pool_before_rectifying},
    {"mask_before_spreading", is_one_of<Op::Select, Op::Mul, Op::MulOrZero>, mask_before_spreading},
    {"cast_before_windows", is_one_of<Op::Cast>, cast_before_windows},
    {"sum_while_multiplying", is_one_of<Op::Reduce>, sum_while_multiplying},
    {"sum_before_spreading", is_one_of<Op::Reduce>, sum_before_spreading},
    {"add_while_multiplying", is_one_of<Op::AddWindows>, add_while_multiplying},
    {"sum_halves_in_float32",
     is_one_of<Op::Cast, Op::Dot, Op::Reduce, Op::Scatter, Op::Add, Op::Slice>,
     sum_halves_in_float32},
    {"move_transposes", [](Op op) { return !graph::is_view(op); }, move_transposes},
    {"sum_long_axes_first", is_one_of<Op::Reduce>, sum_long_axes_first}};

using RulesByOp = std::array<std::vector<Rule>, graph::kOpCount>;

RulesByOp rules_by_op() {
  RulesByOp lists;
  for (int op = 0; op < graph::kOpCount; ++op) {
    std::ranges::copy_if(kRules, std::back_inserter(lists[op]),
                         [op](const Rule& rule) { return rule.is_for(static_cast<Op>(op)); });
  }
  return lists;
}

}  // namespace

std::span<const Rule> rules() { return kRules; }

Tensor apply_rules(const Tensor& node) {
  static const auto* const lists = new RulesByOp(rules_by_op());
  if (graph::is_quantised_dot(*graph::key(node))) return {};
  for (const Rule& rule : (*lists)[static_cast<std::size_t>(node->op)]) {
    Tensor simpler = rule.apply(node);
    if (!simpler) continue;
    if (observer != nullptr) observer->after_rule(rule.name);
    return simpler;
  }
  return {};
}

Tensor refill(const Tensor& filled, const Shape& shape) {
  Tensor constant = filled;
  while (constant->op != Op::Constant) constant = constant->inputs[0];
  return prim::broadcast(graph::record_like(constant, {}), shape);
}

}  // namespace steppe::compile
