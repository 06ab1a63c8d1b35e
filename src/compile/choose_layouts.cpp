// The *members* of a set are its ops. Their axes carry labels, which follow them from operand to
// user. A layout is an order of those labels. Choosing one only moves Transposes, so every choice
// gives the same values.
#include "compile/choose_layouts.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <map>
#include <set>

#include "compile/forms/arranging.h"
#include "compile/rewrite.h"
#include "graph/prim.h"
#include "graph/primitive.h"
#include "graph/primitives/dot.h"
#include "graph/primitives/views.h"
#include "graph/primitives/windows.h"

namespace steppe::compile {
namespace {

using graph::key;
using graph::Op;
using AxisOrder = std::vector<int>;

// Costs count the elements that are transposed. Moving whole rows is far cheaper. Transposing an
// argument is a little cheaper, since it is done as the argument is first read and binds no other
// op to an order.
constexpr double kCostOfMovingRows = 0.125, kCostOfArgument = 0.75;
// A fold, or a chain with a broadcast operand, wastes most of each vector if it has fewer columns
// than this. With more, it wastes only a part of each row's last vector.
constexpr std::int64_t kFewColumns = 8;
constexpr double kCostOfFewColumns = 0.5, kLanes = 16;
constexpr std::int64_t kLeastElementsToArrange = 2048;

bool takes_any_order(const Tensor& node) {
  constexpr Op kOps[] = {Op::Transpose, Op::Broadcast, Op::Slice,  Op::Pad,     Op::Concat,
                         Op::Reduce,    Op::Cumsum,    Op::ArgMax, Op::ArgSort, Op::TopK};
  if (!graph::is_elementwise(node->op) && std::ranges::count(kOps, node->op) == 0) return false;
  const Tensor& first = node->inputs[0];
  return node.rank() > 1 && first.rank() == node.rank() && first.size() > 1 &&
         !node->attributes.barrier && !graph::shows_windows(node);
}

template <class T>
std::vector<T> permuted(const std::vector<T>& values, const AxisOrder& order) {
  std::vector<T> result;
  for (const int axis : order) result.push_back(values[axis]);
  return result;
}

AxisOrder labels_of_operand(const Tensor& node, const AxisOrder& own) {
  return node->op == Op::Transpose ? permuted(own, graph::inverse_order(node->attributes.axes))
                                   : own;
}

// A kernel reads a value, perhaps through views.
struct LayoutRead {
  // The order of the labels as the value is stored, and as the reader wants them. Either follows
  // the chosen layout if that side is a member.
  AxisOrder stored, wanted;
  bool is_from_member, is_by_member;
  // The length of each label's axis.
  Shape lengths;
  double elements;
  // For a product: where its operand's rows start, and where its columns do.
  std::optional<std::pair<int, int>> matrix;

  AxisOrder long_among(const AxisOrder& labels) const {
    AxisOrder kept = labels;
    std::erase_if(kept, [&](int label) { return lengths[label] == 1; });
    return kept;
  }

  // The cost with the members in the `chosen` order. With null, each keeps its own.
  double cost(const AxisOrder* chosen) const {
    const AxisOrder from = long_among(chosen != nullptr && is_from_member ? *chosen : stored);
    const AxisOrder to = long_among(chosen != nullptr && is_by_member ? *chosen : wanted);
    if (from == to) return 0;
    if (!matrix) return from.back() == to.back() ? kCostOfMovingRows * elements : elements;
    const auto lies_together = [&](int first, int end) {
      const AxisOrder group = long_among(graph::part_of(wanted, first, end));
      return group.empty() ||
             std::search(from.begin(), from.end(), group.begin(), group.end()) != from.end();
    };
    const bool is_matrix =
        lies_together(matrix->first, matrix->second) &&
        lies_together(matrix->second, static_cast<int>(wanted.size())) &&
        std::count(wanted.begin() + matrix->first, wanted.end(), from.back()) > 0;
    return is_matrix ? 0 : from.back() == to.back() ? 2 * kCostOfMovingRows * elements : elements;
  }
};

class LayoutChooser {
 public:
  explicit LayoutChooser(const graph::Graph& graph) : rewriter_(graph) {
    const auto is_seed = [](const Tensor& node) {
      return node->op == Op::Transpose && node.size() >= kLeastElementsToArrange &&
             takes_any_order(node);
    };
    if (std::ranges::none_of(rewriter_.nodes(), is_seed)) return;
    for (const Tensor& node : rewriter_.nodes()) {
      for (int i = 0; i < node->inputs.size(); ++i)
        users_[key(node->inputs[i])].emplace_back(node, i);
    }
    for (const Tensor& result : graph.results) users_[key(result)].emplace_back(Tensor(), 0);
    for (const Tensor& node : rewriter_.nodes()) {
      if (is_seed(node) && !labels_.contains(key(node))) choose_for(set_around(node));
    }
  }

  graph::Graph run() {
    return rewriter_.run([&](const Tensor& node) {
      const auto found = orders_.find(key(node));
      return found == orders_.end() ? rewriter_.copy(node, choose_layouts)
                                    : in_order(node, found->second);
    });
  }

 private:
  Tensors set_around(const Tensor& seed) {
    Tensors members;
    const auto add = [&](const Tensor& node, const auto& labels) {
      if (!node || labels_.contains(key(node)) || !takes_any_order(node)) return;
      labels_[key(node)] = labels();
      members.push_back(node);
    };
    add(seed, [&] { return seed->attributes.axes; });
    for (std::size_t i = 0; i < members.size(); ++i) {
      const Tensor node = members[i];
      const AxisOrder own = labels_.at(key(node));
      for (const Tensor& input : node->inputs)
        add(input, [&] { return labels_of_operand(node, own); });
      for (const auto& use : users_.at(key(node))) {
        const Tensor& user = use.first;
        add(user,
            [&] { return user->op == Op::Transpose ? permuted(own, user->attributes.axes) : own; });
      }
    }
    return members;
  }

  // `wanted` has the reader's labels for the axes of `value`.
  LayoutRead read_of(Tensor value, const AxisOrder& wanted, bool is_by_member) const {
    LayoutRead read{wanted, wanted, false, is_by_member, Shape(wanted.size(), kLongest)};
    for (;; value = value->inputs[0]) {
      const Tensor distinct = unrepeated(value);
      for (int axis = 0; axis < value.rank(); ++axis) {
        std::int64_t& length = read.lengths[read.stored[axis]];
        length = std::min(length, distinct.shape()[axis]);
      }
      read.is_from_member = labels_.contains(key(value));
      if (!read.is_from_member || !graph::is_view(value->op)) break;
      read.stored = labels_of_operand(value, read.stored);
    }
    read.elements = static_cast<double>(element_count(read.lengths));
    if (value->op == Op::Parameter) read.elements *= kCostOfArgument;
    return read;
  }

  std::vector<LayoutRead> reads_of(const Tensors& members) const {
    std::vector<LayoutRead> reads;
    for (const Tensor& node : members) {
      const AxisOrder& own = labels_.at(key(node));
      for (std::size_t i = 0; !graph::is_view(node->op) && i < node->inputs.size(); ++i)
        reads.push_back(read_of(node->inputs[i], own, true));
      for (const auto& [user, operand] : users_.at(key(node))) {
        if (user && labels_.contains(key(user))) continue;
        LayoutRead& read = reads.emplace_back(read_of(node, own, false));
        if (!user || user->op != Op::Dot || operand > 1) continue;
        const graph::DotAxes axes(*key(user));
        read.matrix = {axes.batch_axes,
                       axes.batch_axes + (operand == 0 ? axes.m_axes : axes.k_axes)};
      }
    }
    return reads;
  }

  double cost_of_columns(const Tensor& node, const AxisOrder* chosen) const {
    const auto repeats = [](const Tensor& x) {
      return x->op == Op::Broadcast && x->inputs[0].size() > 1;
    };
    if (graph::is_view(node->op) ||
        (graph::is_elementwise(node->op) && std::ranges::none_of(node->inputs, repeats)))
      return 0;
    const Tensor& terms = node->inputs[0];
    Shape shape =
        chosen == nullptr ? terms.shape() : permuted(terms.shape(), order_of(node, *chosen));
    std::erase(shape, 1);
    const auto columns = static_cast<double>(shape.back());
    const double wasted =
        shape.back() < kFewColumns ? 1 : 1 - columns / (kLanes * std::ceil(columns / kLanes));
    return wasted * kCostOfFewColumns * static_cast<double>(terms.size());
  }

  AxisOrder order_of(const Tensor& node, const AxisOrder& chosen) const {
    return permuted(graph::inverse_order(labels_.at(key(node))), chosen);
  }

  void choose_for(const Tensors& members) {
    const std::vector<LayoutRead> reads = reads_of(members);
    const auto cost = [&](const AxisOrder* chosen) {
      double total = 0;
      for (const LayoutRead& read : reads) total += read.cost(chosen);
      for (const Tensor& node : members) total += cost_of_columns(node, chosen);
      return total;
    };
    std::set<AxisOrder> candidates;
    for (const LayoutRead& read : reads) candidates.insert({read.stored, read.wanted});
    double least = cost(nullptr);
    const AxisOrder* best = nullptr;
    for (const AxisOrder& candidate : candidates) {
      if (const double own = cost(&candidate); own < least) {
        least = own;
        best = &candidate;
      }
    }
    if (best == nullptr) return;
    for (const Tensor& node : members) orders_[key(node)] = order_of(node, *best);
  }

  // `x` transposed. Equal requests share one node, and two Transposes in a row become one or none.
  Tensor viewed(const Tensor& x, const AxisOrder& order) {
    if (std::ranges::is_sorted(order)) return x;
    if (x->op == Op::Transpose && !x->attributes.barrier)
      return viewed(x->inputs[0], permuted(x->attributes.axes, order));
    Tensor& view = views_[{x->id, order}];
    if (view) return view;
    if (x->op != Op::Broadcast) return view = prim::transpose(x, order);
    const Tensor& source = x->inputs[0];
    return view = prim::broadcast(source.size() == 1 ? source : viewed(unrepeated(x), order),
                                  permuted(x.shape(), order));
  }

  // The node's counterpart, whose own axes lie in memory in this order.
  Tensor in_order(const Tensor& node, const AxisOrder& order) {
    Tensors inputs = rewriter_(node->inputs);
    if (node->op == Op::Transpose) return viewed(inputs[0], node->attributes.axes);
    for (Tensor& input : inputs) input = viewed(input, order);
    const AxisOrder back = graph::inverse_order(order);
    graph::Attributes attributes = node->attributes;
    for (Shape* values : {&attributes.shape, &attributes.start, &attributes.step}) {
      if (!values->empty()) *values = permuted(*values, order);
    }
    for (int& axis : attributes.axes) axis = back[axis];
    std::ranges::sort(attributes.axes);
    if (graph::primitive(node->op).coding.has(graph::field::kAxis))
      attributes.axis = back[attributes.axis];
    return prim::transpose(graph::record_like(node, std::move(inputs), std::move(attributes)),
                           back);
  }

  static constexpr std::int64_t kLongest = std::numeric_limits<std::int64_t>::max();

  Rewriter rewriter_;
  // Each node's users, and which operand of the user it is. A result of the graph has an empty
  // user.
  graph::NodeMap<std::vector<std::pair<Tensor, int>>> users_;
  graph::NodeMap<AxisOrder> labels_, orders_;
  std::map<std::pair<std::uint64_t, AxisOrder>, Tensor> views_;
};

}  // namespace

graph::Graph choose_layouts(const graph::Graph& graph) { return LayoutChooser(graph).run(); }

}  // namespace steppe::compile
