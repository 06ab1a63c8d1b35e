#include "graph/padding.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "graph/context.h"
#include "graph/prim.h"
#include "graph/primitive.h"
#include "graph/structure.h"
#include "graph/traverse.h"

namespace steppe::graph {
namespace {

// If the node is padded_range's test of which rows are real, gives the count that it compares with.
Tensor count_tested_by(const Tensor& node) {
  if (node->op != Op::Less || node->inputs[0]->op != Op::Iota ||
      node->inputs[1]->op != Op::Broadcast)
    return {};
  const Tensor& mark = node->inputs[1]->inputs[0];
  return mark->op == Op::Reshape && mark->attributes.barrier ? mark->inputs[0] : Tensor();
}

// All that must be equal in the two traces.
Encoding outline_of(const Tensor& node, const NodeMap<std::size_t>& numbers) {
  Attributes attributes = node->attributes;
  attributes.shape.clear();
  if (node->op == Op::Constant) attributes.bits = 0;
  Encoding encoding;
  encode_op(node->op, attributes, encoding);
  for (const Tensor& input : node->inputs)
    encoding.push_back(static_cast<std::int64_t>(numbers.at(key(input))));
  return encoding;
}

double neutral_element(Op fold, DType dtype) {
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  if (fold == Op::Max) return dtype == DType::Bool ? 0 : -kInfinity;
  return fold == Op::Min ? kInfinity : fold == Op::Mul ? 1 : 0;
}

class PaddingRemover {
 public:
  explicit PaddingRemover(const std::vector<Padding>& paddings)
      : paddings_(paddings), counts_(paddings.size()), real_rows_(paddings.size()) {}

  std::optional<Graph> run(const Graph& graph, const Graph& other) {
    const Tensors nodes = sorted_nodes(joined(graph.parameters, graph.results));
    const Tensors others = sorted_nodes(joined(other.parameters, other.results));
    if (nodes.size() != others.size() || specs_of(graph.parameters) != specs_of(other.parameters) ||
        specs_of(graph.results) != specs_of(other.results))
      return std::nullopt;
    NodeMap<std::size_t> numbers;
    for (std::size_t i = 0; i < nodes.size(); ++i) {
      numbers[key(nodes[i])] = numbers[key(others[i])] = i;
      if (outline_of(nodes[i], numbers) != outline_of(others[i], numbers) ||
          !find_padded_axis(nodes[i], others[i]))
        return std::nullopt;
      const Tensor copy = copy_of(nodes[i], others[i]);
      if (!copy) return std::nullopt;
      copies_.bind(nodes[i], copy);
    }
    for (std::size_t i = 0; i < graph.results.size(); ++i) {
      if (numbers.at(key(graph.results[i])) != numbers.at(key(other.results[i])))
        return std::nullopt;
    }
    return Graph{graph.parameters, copies_(graph.results)};
  }

 private:
  struct PaddedAxis {
    int axis;
    // Its place among the paddings.
    std::size_t range;
  };

  const PaddedAxis* padded(const Tensor& node) const {
    const auto found = padded_.find(key(node));
    return found == padded_.end() ? nullptr : &found->second;
  }

  // False unless the shapes differ in one axis at most, and there as a padding's lengths do.
  bool find_padded_axis(const Tensor& node, const Tensor& other) {
    if (node->results != other->results || node.rank() != other.rank()) return false;
    for (int axis = 0; axis < node.rank(); ++axis) {
      const std::int64_t length = node.shape()[axis];
      if (length == other.shape()[axis]) continue;
      const auto found = std::ranges::find_if(paddings_, [&](const Padding& padding) {
        return length % padding.length == 0 &&
               length / padding.length * padding.other_length == other.shape()[axis];
      });
      if (found == paddings_.end() || padded(node) != nullptr) return false;
      padded_.emplace(key(node),
                      PaddedAxis{axis, static_cast<std::size_t>(found - paddings_.begin())});
    }
    return true;
  }

  // The node's copy, with the padding masked where it needs to be. Empty if the padding would
  // change a result.
  Tensor copy_of(const Tensor& node, const Tensor& other) {
    if (node->op == Op::Parameter) return node;
    const LabelScope label(node->label);
    if (node->op == Op::Constant && node->attributes.bits != other->attributes.bits)
      return from_count(node, other);
    const PaddedAxis* rows = padded(node);
    for (const Tensor& input : node->inputs) {
      const PaddedAxis* own = padded(input);
      if (rows != nullptr && own != nullptr && own->range != rows->range) return {};
      if (rows == nullptr) rows = own;
    }
    Tensors inputs = copies_(node->inputs);
    if (rows == nullptr || node->op == Op::Iota) return record_like(node, std::move(inputs));
    const bool folds_rows = padded(node) == nullptr;
    if (!(folds_rows && node->op == Op::Reduce) && !has_split_along_rows(node)) return {};
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      const auto index_range = primitive(node->op).index_range;
      const bool is_index = index_range != nullptr && index_range(*key(node)).operand == i;
      if (padded(node->inputs[i]) == nullptr || !(folds_rows || is_index)) continue;
      const Op fold = node->op == Op::Reduce ? node->attributes.fold : Op::Add;
      inputs[i] = filled(node->inputs[i], neutral_element(fold, inputs[i].dtype()));
      if (!inputs[i]) return {};
    }
    Tensor copy = record_like(node, std::move(inputs));
    if (const Tensor count = count_tested_by(node); count && !counts_[rows->range]) {
      counts_[rows->range] = copies_(count);
      real_rows_[rows->range] = copy;
    }
    return copy;
  }

  bool has_split_along_rows(const Tensor& node) const {
    const auto splits = primitive(node->op).splits;
    const auto fits = [&](const Split& split) {
      for (std::size_t i = 0; i < node->inputs.size(); ++i) {
        const PaddedAxis* rows = padded(node->inputs[i]);
        if (rows != nullptr ? split.operands[i] != rows->axis : split.operands[i] >= 0)
          return false;
      }
      return split.results[0] == (padded(node) != nullptr ? padded(node)->axis : kPartial);
    };
    return splits != nullptr && std::ranges::any_of(splits(*key(node)), fits);
  }

  // The copy of `x`, with `value` in its padding.
  Tensor filled(const Tensor& x, double value) const {
    const auto [axis, range] = *padded(x);
    if (!real_rows_[range]) return {};
    const std::int64_t rows = paddings_[range].length;
    const Tensor by_element = prim::broadcast(prim::reshape(real_rows_[range], {rows, 1}),
                                              {rows, x.shape()[axis] / rows});
    Shape shape(x.rank(), 1);
    shape[axis] = x.shape()[axis];
    return prim::select(prim::broadcast(prim::reshape(by_element, shape), x.shape()), copies_(x),
                        prim::full_like(x, value));
  }

  // A constant that differs between the traces was made from a padded length, as the divisor of
  // `mean` or `var` is, less up to two degrees of freedom. This computes it from the real count
  // instead. Empty if it is no such number.
  Tensor from_count(const Tensor& number, const Tensor& other) const {
    const double value = known_fill(number).value();
    for (std::size_t range = 0; range < paddings_.size(); ++range) {
      const auto [length, other_length] = paddings_[range];
      const double slope =
          (known_fill(other).value() - value) / static_cast<double>(other_length - length);
      const double offset = value - slope * static_cast<double>(length);
      if (!counts_[range] || slope != std::floor(slope) || !(offset >= -2 && offset <= 0)) continue;
      const Tensor& count = counts_[range];
      const Tensor scaled = prim::mul(count, prim::full_like(count, slope));
      return prim::cast(prim::add(scaled, prim::full_like(count, offset)), number.dtype());
    }
    return {};
  }

  const std::vector<Padding>& paddings_;
  NodeMap<PaddedAxis> padded_;
  Substitution copies_;
  // For each range, its count and the mask of its real rows. They are empty until the walk has
  // reached the range.
  Tensors counts_;
  Tensors real_rows_;
};

}  // namespace

Tensor padded_range(const Tensor& count, std::int64_t length) {
  const Tensor all = prim::iota(DType::Int64, length);
  const Tensor mark = record(Op::Reshape, {count}, {.barrier = true});
  const Tensor is_real = prim::less(all, prim::broadcast(mark, all.shape()));
  return prim::select(is_real, all, prim::full_like(all, 0));
}

std::optional<Graph> ignoring_padding(const Graph& graph, const Graph& other,
                                      const std::vector<Padding>& paddings) {
  const InternalScope internal;
  return PaddingRemover(paddings).run(graph, other);
}

}  // namespace steppe::graph
