// Finds ops that pass over a whole axis for the sake of one position on it, and replaces them by
// ops on that position alone.
#include <algorithm>
#include <optional>

#include "compile/passes.h"
#include "compile/rewrite.h"
#include "graph/prim.h"
#include "graph/primitives/views.h"

namespace steppe::compile {
namespace {

using graph::Op;

// On a shorter axis or a smaller value, the further kernels cost more than the pass that they save.
constexpr std::int64_t kLongAxis = 16;
constexpr std::int64_t kLargeValue = 2048;

Tensor under_repeats(Tensor x) {
  while (x->op == Op::Broadcast || x->op == Op::Reshape) x = x->inputs[0];
  return x;
}

// Whether `x` counts 0, 1, 2, ... in C order. `counts` has the parameters of a body that are known
// to do so.
bool is_count(Tensor x, const graph::NodeSet& counts) {
  for (; x.dtype() == DType::Int32 || x.dtype() == DType::Int64; x = x->inputs[0]) {
    if (x->op != Op::Cast && x->op != Op::Reshape &&
        (x->op != Op::Broadcast || x->inputs[0].size() != x.size()))
      return x->op == Op::Iota || counts.contains(graph::key(x));
  }
  return false;
}

// The layout of `x` within the value that it broadcasts and reshapes. Null if no layout describes
// it.
std::optional<graph::Layout> layout_of_repeats(const Tensor& x) {
  if (x->op != Op::Broadcast && x->op != Op::Reshape) return graph::Layout::c_order(x.shape());
  const std::optional<graph::Layout> inner = layout_of_repeats(x->inputs[0]);
  return inner ? graph::view_layout(*x.node(), *inner) : std::nullopt;
}

// A mask that is set at one position of an axis, or nowhere if that is out of range.
class OnePosition {
 public:
  // Recognises `arange(n) == i`, broadcast along the other axes.
  static std::optional<OnePosition> of(const Tensor& mask, const graph::NodeSet& counts) {
    const Tensor test = under_repeats(mask);
    if (test->op != Op::Equal || test.size() < kLongAxis || mask.size() < kLargeValue) return {};
    Tensor positions = under_repeats(test->inputs[0]), index = under_repeats(test->inputs[1]);
    if (positions.size() == 1) std::swap(positions, index);
    const std::optional<graph::Layout> layout = layout_of_repeats(mask);
    if (!is_count(positions, counts) || positions.size() != test.size() || index.size() != 1 ||
        !layout)
      return {};
    for (int axis = 0; axis < mask.rank(); ++axis) {
      if (layout->shape[axis] == test.size() && layout->strides[axis] == 1)
        return OnePosition(mask.shape(), axis, prim::reshape(index, {}));
    }
    return {};
  }

  int axis() const { return axis_; }

  // What a Select by the mask has at the position.
  Tensor chosen(const Tensor& if_set, const Tensor& otherwise) const {
    const Tensor length = Tensor::scalar(shape_[axis_], index_.dtype());
    const Tensor is_inside =
        prim::apply(Op::And, {prim::apply(Op::LessEqual, {prim::full_like(index_, 0), index_}),
                              prim::less(index_, length)});
    Shape block = shape_;
    block[axis_] = 1;
    const auto there = [&](const Tensor& x) {
      return is_the_same_along_it(x) ? prim::slice_axis(x, axis_, 0, 1)
                                     : prim::slice_at(x, corner(), block);
    };
    return prim::select(prim::broadcast(is_inside, block), there(if_set), there(otherwise));
  }

  bool is_the_same_along_it(const Tensor& x) const {
    const std::optional<graph::Layout> layout = layout_of_repeats(x);
    return layout && layout->strides[axis_] == 0;
  }

  // The position as the corner of a slice. Kernels clamp a corner that is out of range.
  prim::Corner corner() const {
    return {Shape(shape_.size(), 0), {axis_}, {prim::cast(index_, DType::Int64)}};
  }

 private:
  OnePosition(Shape shape, int axis, Tensor index)
      : shape_(std::move(shape)), axis_(axis), index_(std::move(index)) {}

  Shape shape_;
  int axis_;
  Tensor index_;
};

// `where(arange(n) == i, row, buffer)`, where the buffer is in memory anyway.
Tensor select_as_update(const Tensor& mask, const Tensor& row, const Tensor& buffer,
                        const graph::NodeSet& counts) {
  Tensor source = buffer;
  while (source->op == Op::Slice || source->op == Op::Reshape) source = source->inputs[0];
  if (source->op != Op::Parameter && source->op != Op::UpdateSlice) return {};
  const std::optional<OnePosition> at = OnePosition::of(mask, counts);
  if (!at || !at->is_the_same_along_it(row)) return {};
  return prim::update_slice(Op::Identity, buffer, at->chosen(row, buffer), at->corner());
}

// `sum(where(arange(n) == i, x, 0))`, which is the gradient of the row in select_as_update.
Tensor sum_as_slice(const Tensor& sum, const Tensor& terms, const graph::NodeSet& counts) {
  if (sum->attributes.fold != Op::Add || terms->op != Op::Select ||
      !graph::is_zeros(terms->inputs[2]))
    return {};
  const std::optional<OnePosition> at = OnePosition::of(terms->inputs[0], counts);
  if (!at || sum.shape()[at->axis()] != 1) return {};
  return graph::record_like(sum, {at->chosen(terms->inputs[1], terms->inputs[2])});
}

// A Gather of a few indices from `arange(n)` gives the indices themselves, once they are checked.
Tensor gather_as_check(const Tensor& gather, const Tensor& table, const Tensor& indices,
                       const graph::NodeSet& counts) {
  if (table.rank() != 1 || !is_count(table, counts) ||
      table.size() < std::max(kLargeValue, indices.size()))
    return {};
  const graph::Attributes& a = gather->attributes;
  return prim::cast(prim::check_index(indices, table.size(), 1, {0, a.wrap_negative, *a.caller}),
                    table.dtype());
}

bool may_change(const graph::Graph& graph) {
  return std::ranges::any_of(graph::sorted_nodes(graph.results), [](const Tensor& node) {
    return (node->op == Op::Iota && node.size() >= kLongAxis) ||
           std::ranges::any_of(node->attributes.bodies,
                               [](const auto& body) { return may_change(*body); });
  });
}

graph::Graph with_slices_found(const graph::Graph& graph, const graph::NodeSet& counts) {
  Rewriter rewriter(graph);
  return rewriter.run([&](const Tensor& node) {
    const Tensors inputs = rewriter(node->inputs);
    Tensor found;
    if (node->op == Op::Select) found = select_as_update(inputs[0], inputs[1], inputs[2], counts);
    if (node->op == Op::Reduce) found = sum_as_slice(node, inputs[0], counts);
    if (node->op == Op::Gather && !node->attributes.in_range)
      found = gather_as_check(node, inputs[0], inputs[1], counts);
    if (found) return found;
    return rewriter.copy(node, [&](const graph::Graph& body) {
      // A loop's invariants and a branch's operands reach the body unchanged.
      const std::size_t skipped = inputs.size() - body.parameters.size();
      graph::NodeSet inner;
      for (std::size_t i = node->attributes.scan.first_invariant(); i < body.parameters.size();
           ++i) {
        if (is_count(inputs[skipped + i], counts)) inner.insert(graph::key(body.parameters[i]));
      }
      return with_slices_found(body, inner);
    });
  });
}

}  // namespace

graph::Graph find_slices(const graph::Graph& graph) {
  return may_change(graph) ? with_slices_found(graph, {}) : graph;
}

}  // namespace steppe::compile
