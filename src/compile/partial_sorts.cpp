// A sort of which only one end is used becomes a TopK. The ops between the sort and those uses,
// such as casts and the Gather of the sorted values, shrink with it.
#include <algorithm>
#include <cmath>
#include <optional>

#include "compile/forms/progression.h"
#include "compile/passes.h"
#include "compile/rewrite.h"
#include "graph/prim.h"

namespace steppe::compile {
namespace {

using graph::key;
using graph::Op;

// Positions along an axis.
struct Stretch {
  std::int64_t begin = 0;
  std::int64_t end = 0;

  std::int64_t size() const { return end - begin; }
  Stretch mirrored(std::int64_t length) const { return {length - end, length - begin}; }
  Stretch joined(Stretch other) const {
    if (size() == 0 || other.size() == 0) return size() == 0 ? other : *this;
    return {std::min(begin, other.begin), std::max(end, other.end)};
  }
};

// The positions that a Slice takes, or that a Pad fills, given their `count`.
Stretch stretch_of_window(const graph::Attributes& window, int axis, std::int64_t count) {
  const std::int64_t first = window.start[axis], last = first + (count - 1) * window.step[axis];
  return {std::min(first, last), std::max(first, last) + 1};
}

// The stretch of the axis outside which `x` is known to be zero.
Stretch support_of(const Tensor& x, int axis, int depth = 0) {
  constexpr int kDeepest = 16;
  const graph::Attributes& a = x->attributes;
  const std::int64_t length = x.shape()[axis];
  if (graph::is_zeros(x)) return {};
  if (depth == kDeepest) return {0, length};
  if (x->op == Op::Transpose) return support_of(x->inputs[0], a.axes[axis], depth + 1);
  if ((x->op == Op::Slice || x->op == Op::Pad) && x->inputs[0].shape()[axis] == length) {
    const Stretch inner = support_of(x->inputs[0], axis, depth + 1);
    return a.step[axis] == 1 ? inner : inner.mirrored(length);
  }
  if (x->op == Op::Pad) return stretch_of_window(a, axis, x->inputs[0].shape()[axis]);
  const bool scales = (x->op == Op::Mul || x->op == Op::Div) &&
                      std::isnormal(graph::known_fill(x->inputs[1]).value_or(0));
  if (scales || x->op == Op::MulOrZero || x->op == Op::DivOrZero || x->op == Op::Neg ||
      x->op == Op::Cast)
    return support_of(x->inputs[0], axis, depth + 1);
  if (x->op != Op::Concat || a.axis != axis) return {0, length};
  Stretch support;
  std::int64_t start = 0;
  for (const Tensor& part : x->inputs) {
    const Stretch own{start, start + part.shape()[axis]};
    if (!graph::is_zeros(part)) support = support.joined(own);
    start = own.end;
  }
  return support;
}

// A value whose element i along `axis` follows from element i of a sort, or from the i-th last.
struct InOrder {
  const graph::Node* sort;
  int axis;
  bool mirrored = false;
  // Whether its elements are still the sort's positions.
  bool are_positions = true;
};

class PartialSorts {
 public:
  explicit PartialSorts(const graph::Graph& graph) : rewriter_(graph) {
    for (const Tensor& node : rewriter_.nodes()) {
      if (node->op == Op::ArgSort && node.size() > 0 && node.shape()[node->attributes.axis] > 1) {
        use_all_inputs(node);
        in_order_[key(node)] = {key(node), node->attributes.axis};
      } else if (const std::optional<InOrder> order = carried_order(node)) {
        in_order_[key(node)] = *order;
      } else if (const std::optional<Stretch> part = used_part(node)) {
        use(node->inputs[node->op == Op::Scatter ? 1 : 0], *part);
      } else {
        use_all_inputs(node);
      }
    }
    for (const Tensor& result : graph.results) use(result, std::nullopt);
  }

  graph::Graph run() {
    return rewriter_.run([&](const Tensor& node) {
      if (kept_of(node)) return cut_down(node);
      const bool is_user = std::ranges::any_of(
          node->inputs, [&](const Tensor& x) { return kept_of(x).has_value(); });
      return is_user ? on_the_kept_part(node) : rewriter_.copy(node, sort_partially);
    });
  }

 private:
  const InOrder* order_of(const Tensor& value) const {
    const auto found = in_order_.find(key(value));
    return found == in_order_.end() ? nullptr : &found->second;
  }
  static std::int64_t length_of(const InOrder& order) {
    return order.sort->spec.shape[order.sort->attributes.axis];
  }

  void use(const Tensor& value, std::optional<Stretch> part) {
    const InOrder* const order = order_of(value);
    if (order == nullptr) return;
    const Stretch own = part.value_or(Stretch{0, length_of(*order)});
    Stretch& used = used_[order->sort];
    used = used.joined(order->mirrored ? own.mirrored(length_of(*order)) : own);
  }

  void use_all_inputs(const Tensor& node) {
    for (const Tensor& input : node->inputs) use(input, std::nullopt);
  }

  // Whether a Gather or Scatter has a sort's positions as indices, of which none can be out of
  // range.
  bool is_indexed_by_sort(const Tensor& node) const {
    const InOrder* const order = order_of(node->inputs[1]);
    const int batch = node->attributes.batch;
    return order != nullptr && order->are_positions && order->axis >= batch &&
           node->inputs[0].shape()[batch] >= length_of(*order) &&
           order_of(node->inputs[0]) == nullptr;
  }

  std::optional<InOrder> carried_order(const Tensor& node) const {
    const auto first =
        std::ranges::find_if(node->inputs, [&](const Tensor& x) { return order_of(x) != nullptr; });
    if (first == node->inputs.end() || (!graph::has_several_results(node->op) && node.size() == 0))
      return {};
    InOrder order = *order_of(*first);
    const Shape& from = first->shape();
    const graph::Attributes& a = node->attributes;
    if (graph::is_elementwise(node->op)) {
      for (const Tensor& input : node->inputs) {
        const InOrder* const other = order_of(input);
        if (other != nullptr && (other->sort != order.sort || other->axis != order.axis ||
                                 other->mirrored != order.mirrored))
          return {};
      }
      order.are_positions = order.are_positions && node->op == Op::Cast &&
                            (node.dtype() == DType::Int32 || node.dtype() == DType::Int64);
    } else if (node->op == Op::Gather && is_indexed_by_sort(node)) {
      order.are_positions = false;
    } else if (node->op == Op::Transpose) {
      order.axis = static_cast<int>(std::ranges::find(a.axes, order.axis) - a.axes.begin());
    } else if (node->op == Op::Broadcast) {
      order.axis += node.rank() - first->rank();
    } else if (node->op == Op::Slice && a.shape[order.axis] == from[order.axis]) {
      order.mirrored = order.mirrored != (a.step[order.axis] < 0);
    } else if (node->op == Op::Reshape) {
      order.axis = axis_after_reshape(from, a.shape, order.axis);
      if (order.axis < 0) return {};
    } else {
      return {};
    }
    return order;
  }

  // What a Slice takes, or where the Scatter of its gradient has anything to add.
  std::optional<Stretch> used_part(const Tensor& node) const {
    if (node->op == Op::Slice && node.size() > 0) {
      const InOrder* const order = order_of(node->inputs[0]);
      if (order != nullptr)
        return stretch_of_window(node->attributes, order->axis, node.shape()[order->axis]);
    }
    if (node->op != Op::Scatter || node->attributes.fold != Op::Add || !is_indexed_by_sort(node) ||
        order_of(node->inputs[2]) != nullptr)
      return {};
    return support_of(node->inputs[2], order_of(node->inputs[1])->axis);
  }

  // For a value in a sort's order, the stretch that is still computed. Null unless its sort becomes
  // a TopK.
  std::optional<Stretch> kept_of(const Tensor& value) const {
    const InOrder* const order = order_of(value);
    if (order == nullptr || !used_.contains(order->sort)) return {};
    const std::int64_t length = length_of(*order);
    const Stretch used = used_.at(order->sort);
    const Stretch kept =
        used.end <= length - used.begin ? Stretch{0, used.end} : Stretch{used.begin, length};
    if (kept.size() == 0 || kept.size() == length) return {};
    return order->mirrored ? kept.mirrored(length) : kept;
  }

  // The counterpart of an operand, of which only that part is wanted.
  Tensor narrowed(const Tensor& input, int axis, Stretch part) const {
    return kept_of(input) ? rewriter_(input)
                          : prim::slice_axis(rewriter_(input), axis, part.begin, part.size());
  }

  Tensor cut_down(const Tensor& node) const {
    const int axis = order_of(node)->axis;
    const Stretch kept = kept_of(node).value();
    Tensors inputs = rewriter_(node->inputs);
    graph::Attributes attributes = node->attributes;
    if (node->op == Op::ArgSort) {
      if (kept.begin == 0) return prim::top_k(Op::Min, inputs[0], axis, kept.size());
      const Tensor largest =
          prim::top_k(Op::Max, inputs[0], axis, kept.size(), /*last_of_equals=*/true);
      Shape start(node.rank(), 0), step(node.rank(), 1);
      start[axis] = kept.size() - 1;
      step[axis] = -1;
      return prim::slice(largest, start, step, largest.shape());
    }
    if (graph::is_elementwise(node->op)) {
      for (std::size_t i = 0; i < inputs.size(); ++i)
        inputs[i] = narrowed(node->inputs[i], axis, kept);
    }
    if (!attributes.shape.empty()) attributes.shape[axis] = kept.size();
    if (node->op == Op::Slice && attributes.step[axis] < 0)
      attributes.start[axis] = kept.size() - 1;
    return graph::record_like(node, std::move(inputs), std::move(attributes));
  }

  Tensor on_the_kept_part(const Tensor& node) const {
    const Tensor& sorted = node->inputs[node->op == Op::Scatter ? 1 : 0];
    const int axis = order_of(sorted)->axis;
    const Stretch kept = kept_of(sorted).value();
    Tensors inputs = rewriter_(node->inputs);
    graph::Attributes attributes = node->attributes;
    if (node->op == Op::Scatter) {
      inputs[2] = narrowed(node->inputs[2], axis, kept);
    } else {
      attributes.start[axis] -= kept.begin;
    }
    return graph::record_like(node, std::move(inputs), std::move(attributes));
  }

  Rewriter rewriter_;
  graph::NodeMap<InOrder> in_order_;
  // The positions of each sort that are used.
  graph::NodeMap<Stretch> used_;
};

bool has_a_sort(const graph::Graph& graph) {
  return std::ranges::any_of(graph::sorted_nodes(graph.results), [](const Tensor& node) {
    return node->op == Op::ArgSort ||
           std::ranges::any_of(node->attributes.bodies,
                               [](const auto& body) { return has_a_sort(*body); });
  });
}

}  // namespace

graph::Graph sort_partially(const graph::Graph& graph) {
  return has_a_sort(graph) ? PartialSorts(graph).run() : graph;
}

}  // namespace steppe::compile
