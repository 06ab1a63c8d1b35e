// A product with few columns or rows does little work for reading its other operand, and one with
// little depth does little for writing its result. Such siblings, as a model's heads and their
// gradients are, cost less as one product of their concatenated operands.
#include <map>
#include <tuple>

#include "compile/forms/arranging.h"
#include "compile/groups.h"
#include "compile/passes.h"
#include "compile/rewrite.h"
#include "graph/prim.h"
#include "graph/primitives/dot.h"

namespace steppe::compile {
namespace {

using graph::key;
using graph::Op;

constexpr std::int64_t kNarrowColumns = 32;
// From this many rows on, a product runs near the peak.
constexpr std::int64_t kManyRows = 12;
// With a shorter shared side, joining the others costs more than it saves.
constexpr std::int64_t kLeastShared = 8;
// Terms of a sum are merged up to this depth, beyond which writing the result no longer matters.
constexpr std::int64_t kEnoughDepth = 96;

bool is_plain_product(const Tensor& node) {
  return node->op == Op::Dot && node->inputs.size() == 2 && node->attributes.batch == 0;
}

// Which operand is worth joining to those of siblings, or -1.
int narrow_operand(const Tensor& node) {
  if (!is_plain_product(node)) return -1;
  const graph::DotAxes axes(*key(node));
  if (axes.n_axes == 1 && axes.n <= kNarrowColumns && axes.m >= kLeastShared) return 1;
  return axes.m_axes == 1 && axes.m < kManyRows && axes.n >= kLeastShared ? 0 : -1;
}

// The products on the way to a value.
struct Lineage {
  // The most products on one path. Products of equal depth cannot depend on each other.
  std::int64_t depth = 0;
  // The id of the latest product.
  std::uint64_t latest = 0;
};

graph::NodeMap<Lineage> lineages_of(const Tensors& nodes) {
  graph::NodeMap<Lineage> lineages;
  for (const Tensor& node : nodes) {
    Lineage own;
    for (const Tensor& input : node->inputs) {
      const Lineage& earlier = lineages.at(key(input));
      own = {std::max(own.depth, earlier.depth), std::max(own.latest, earlier.latest)};
    }
    lineages[key(node)] = node->op == Op::Dot ? Lineage{own.depth + 1, node->id} : own;
  }
  return lineages;
}

// Gradients are recorded in reverse. Sorting by the forward products that the operands follow from
// restores the order, so that the gradients and their weights are concatenated as in the forward
// pass.
void sort_by_operand(Tensors& products, int side, const graph::NodeMap<Lineage>& lineages) {
  std::ranges::stable_sort(products, {}, [&](const Tensor& product) {
    const Tensor& operand = product->inputs[side];
    return std::pair(lineages.at(key(operand)).latest, place_in_source(operand));
  });
}

bool is_column(const Tensor& x) { return x.shape().back() == 1; }

Tensor as_rows(const Tensors& columns) {
  Tensors rows;
  for (const Tensor& x : columns)
    rows.push_back(prim::reshape(x, graph::part_of(x.shape(), 0, x.rank() - 1)));
  return stacked(rows);
}

// Merges narrow products that share an operand.
class SiblingMerger final : GroupRewriter {
 public:
  SiblingMerger(const graph::Graph& graph, const Tensors& nodes) : graph_(graph), nodes_(nodes) {}

  graph::Graph run() {
    if (!find_siblings()) return graph_;
    for (const Tensor& node : nodes_) bring_in(node);
    return {graph_.parameters, copies_(graph_.results)};
  }

 private:
  using Key = std::tuple<std::uint64_t, int, int, DType, std::int64_t>;

  static Key key_of(const Tensor& dot, int side, std::int64_t depth) {
    return {dot->inputs[1 - side]->id, side, dot->attributes.contracted, dot.dtype(), depth};
  }

  bool find_siblings() {
    bool shares = false;
    graph::NodeSet shared;
    for (const Tensor& node : nodes_) {
      const int side = narrow_operand(node);
      shares = shares || (side >= 0 && !shared.insert(key(node->inputs[1 - side])).second);
    }
    if (!shares) return false;
    const graph::NodeMap<Lineage> lineages = lineages_of(nodes_);
    for (const Tensor& node : nodes_) {
      if (const int side = narrow_operand(node); side >= 0)
        families_[key_of(node, side, lineages.at(key(node)).depth)].push_back(node);
    }
    for (auto& entry : families_) {
      if (entry.second.size() == 1) continue;
      sort_by_operand(entry.second, narrow_operand(entry.second[0]), lineages);
      for (const Tensor& member : entry.second) siblings_[key(member)] = &entry.second;
    }
    return !siblings_.empty();
  }

  const Tensors* group_of(const Tensor& node) const override {
    const auto found = siblings_.find(key(node));
    return found == siblings_.end() ? nullptr : found->second;
  }

  void make_group(const Tensors& siblings) override {
    const Tensor& first = siblings[0];
    const int side = narrow_operand(first);
    Tensors narrow;
    for (const Tensor& sibling : siblings) narrow.push_back(copies_(sibling->inputs[side]));
    Tensors operands = copies_(first->inputs);
    const int last = narrow[0].rank() - 1;
    // Single columns are stacked as rows, so that each is one run of memory. The gradients of such
    // weights are computed as rows for the same reason.
    const bool are_columns = side == 1 && std::ranges::all_of(narrow, is_column);
    const bool gives_rows =
        are_columns && last == 1 && first.rank() == 2 && first.size() < narrow[0].size();
    if (gives_rows) {
      operands = {as_rows(narrow), prim::transpose(operands[0], {1, 0})};
    } else {
      operands[side] = are_columns ? with_axes_moved(as_rows(narrow), 0, last)
                                   : prim::concat(narrow, side * last);
    }
    const Tensor all = graph::record_like(first, std::move(operands));
    const int axis = side * (all.rank() - 1);
    std::int64_t start = 0;
    for (const Tensor& sibling : siblings) {
      const std::int64_t length = sibling.shape()[axis];
      const Tensor part = prim::slice_axis(all, gives_rows ? 0 : axis, start, length);
      copies_.bind(sibling, prim::reshape(part, sibling.shape()));
      start += length;
    }
  }

  const graph::Graph& graph_;
  const Tensors& nodes_;
  std::map<Key, Tensors> families_;
  graph::NodeMap<const Tensors*> siblings_;
};

// Whether the node is a product whose operands take less time to copy than a pass over its result
// does.
bool is_shallow(const Tensor& node) {
  if (!is_plain_product(node) || node->attributes.contracted != 1) return false;
  const graph::DotAxes axes(*key(node));
  return axes.k <= kNarrowColumns && 2 * axes.k * (axes.m + axes.n) <= axes.m * axes.n;
}

// Merges shallow products whose results are only added together.
class TermMerger {
 public:
  explicit TermMerger(Rewriter& rewriter) : rewriter_(rewriter) {
    for (const Tensor& node : rewriter.nodes()) {
      if (node->op != Op::Add) continue;
      int count = 0;
      for (const Tensor& term : node->inputs) count += shallow_terms(term);
      if (count > 0) counts_[key(node)] = count;
    }
    for (auto node = rewriter.nodes().rbegin(); node != rewriter.nodes().rend(); ++node) {
      const auto found = counts_.find(key(*node));
      if (found == counts_.end() || (found->second < 2 && !is_inner_.contains(key(*node))))
        continue;
      sums_.try_emplace(key(*node));
      for (const Tensor& term : (*node)->inputs) {
        if (shallow_terms(term) > 0) is_inner_.insert(key(term));
      }
    }
  }

  graph::Graph run() {
    return rewriter_.run([&](const Tensor& node) -> Tensor {
      const auto found = sums_.find(key(node));
      if (found == sums_.end()) return rewriter_.copy(node, merge_products);
      Sum& sum = found->second;
      for (const Tensor& term : node->inputs) take(sum, term);
      if (!is_inner_.contains(key(node))) multiply_out(sum);
      return sum.total;
    });
  }

 private:
  struct Sum {
    Tensor total;
    // The products of the old graph that are still to be added to `total`.
    Tensors products;
    std::int64_t depth = 0;
  };

  int shallow_terms(const Tensor& term) const {
    const auto found = counts_.find(key(term));
    const int count = found != counts_.end() ? found->second : is_shallow(term) ? 1 : 0;
    return count > 0 && rewriter_.uses(term) == 1 ? count : 0;
  }

  static void add(Sum& sum, const Tensor& term) {
    if (term) sum.total = sum.total ? prim::add(sum.total, term) : term;
  }

  void take(Sum& sum, const Tensor& term) {
    if (!is_inner_.contains(key(term))) return add(sum, rewriter_(term));
    if (term->op == Op::Dot) return take_product(sum, term);
    Sum inner = std::move(sums_.at(key(term)));
    add(sum, inner.total);
    if (sum.products.empty()) {
      sum.products = std::move(inner.products);
      sum.depth = inner.depth;
      return;
    }
    for (const Tensor& product : inner.products) take_product(sum, product);
  }

  void take_product(Sum& sum, const Tensor& product) {
    const Tensor& a = product->inputs[0];
    if (!sum.products.empty()) {
      const Tensor& other = sum.products[0]->inputs[0];
      if (other.rank() != a.rank() || other.dtype() != a.dtype()) multiply_out(sum);
    }
    sum.products.push_back(product);
    sum.depth += a.shape().back();
    if (sum.depth >= kEnoughDepth) multiply_out(sum);
  }

  void multiply_out(Sum& sum) {
    if (sum.products.empty()) return;
    if (lineages_.empty()) lineages_ = lineages_of(rewriter_.nodes());
    sort_by_operand(sum.products, 0, lineages_);
    Tensors left, right;
    for (const Tensor& product : sum.products) {
      left.push_back(rewriter_(product->inputs[0]));
      right.push_back(rewriter_(product->inputs[1]));
    }
    add(sum, graph::record_like(sum.products[0],
                                {prim::concat(left, left[0].rank() - 1), prim::concat(right, 0)}));
    sum.products.clear();
    sum.depth = 0;
  }

  Rewriter& rewriter_;
  graph::NodeMap<int> counts_;
  // The sums and products that end in a larger sum.
  graph::NodeSet is_inner_;
  graph::NodeMap<Sum> sums_;
  graph::NodeMap<Lineage> lineages_;
};

}  // namespace

graph::Graph merge_products(const graph::Graph& graph) {
  Rewriter rewriter(graph);
  const graph::Graph summed = TermMerger(rewriter).run();
  if (is_same(summed, graph)) return SiblingMerger(graph, rewriter.nodes()).run();
  return SiblingMerger(summed, graph::sorted_nodes(summed.results)).run();
}

}  // namespace steppe::compile
