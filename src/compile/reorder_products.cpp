// Axes are named by labels, as in einsum, so a chain is found through transposes and reshapes.
#include "compile/reorder_products.h"

#include <algorithm>
#include <optional>
#include <set>

#include "compile/rewrite.h"
#include "graph/labels.h"
#include "graph/prim.h"
#include "graph/primitives/dot.h"
#include "ops/contraction.h"

namespace steppe::compile {
namespace {

using graph::DotAxes;
using graph::joined;
using graph::key;
using graph::Op;
using ops::Labels;

// Estimates: a smaller product takes no longer than starting a few kernels, and the thin products
// of the new order run at about a quarter of the peak, or better.
constexpr std::int64_t kLeastFlops = 1 << 20;
constexpr double kLeastSaving = 4;

// A forward pass keeps the order that its author wrote, since another could overflow.
bool may_reorder(const Tensor& x) {
  return x->op == Op::Dot && graph::parts_of_label(x->label).is_backward && x->inputs.size() == 2 &&
         x->attributes.fold == Op::Identity &&
         (x.dtype() == DType::Float32 || x.dtype() == DType::Float64) && x.size() > 0 &&
         x->inputs[0].dtype() == x.dtype();
}

// If `x` is a product with one repeated number, the position of that operand.
std::optional<int> scalar_factor_of(const Tensor& x) {
  if (x->op != Op::Mul && x->op != Op::MulOrZero) return std::nullopt;
  // The first operand of MulOrZero is the cotangent.
  for (int i = x->op == Op::Mul ? 0 : 1; i < 2; ++i) {
    const Tensor& factor = x->inputs[i];
    if (factor->op == Op::Broadcast && factor->inputs[0].size() == 1) return i;
  }
  return std::nullopt;
}

// The operand that a transpose, a reshape or a scaling passes on. Empty for any other node.
Tensor passed_on_by(const Tensor& x) {
  if (x->op == Op::Transpose || x->op == Op::Reshape) return x->inputs[0];
  const auto factor = scalar_factor_of(x);
  return factor ? x->inputs[1 - *factor] : Tensor();
}

// An outer product, one of whose operands comes from an inner product.
class Chain {
 public:
  static std::optional<Chain> through(const Tensor& outer, int operand) {
    Chain chain;
    chain.path_ = {outer, outer->inputs[operand]};
    while (const Tensor next = passed_on_by(chain.path_.back())) chain.path_.push_back(next);
    if (!may_reorder(chain.inner()) || DotAxes(*key(chain.inner())).flops() < kLeastFlops)
      return {};
    return chain.label_axes(operand) ? std::optional(std::move(chain)) : std::nullopt;
  }

  // From the outer product down to the inner one.
  const Tensors& path() const { return path_; }
  const Tensor& outer() const { return path_.front(); }
  const Tensor& inner() const { return path_.back(); }

  // The cheaper of the two orders that start with W.
  double reordered_flops() const {
    const auto starting_with = [&](const Labels& first, const Labels& last) {
      const Labels both = united(first, terms_[kW].labels), wanted = united(last, output_);
      return 2 * (elements(both) + elements(united(ops::among(both, wanted), last)));
    };
    return std::min(starting_with(terms_[kU].labels, terms_[kV].labels),
                    starting_with(terms_[kV].labels, terms_[kU].labels));
  }

  Tensor reordered(const Rewriter& rewriter) const {
    std::vector<ops::Labelled> terms = terms_;
    for (ops::Labelled& term : terms) {
      Shape shape;
      for (const int label : term.labels) shape.push_back(lengths_[label]);
      term.tensor = prim::reshape(rewriter(term.tensor), shape);
    }
    Tensor result = prim::reshape(ops::contract(std::move(terms), output_), outer().shape());
    for (const Tensor& node : path_) {
      const auto factor = scalar_factor_of(node);
      if (!factor) continue;
      const Tensor number = prim::reshape(rewriter(node->inputs[*factor]->inputs[0]), {});
      result = prim::apply(node->op, {result, prim::broadcast(number, result.shape())});
    }
    return result;
  }

 private:
  enum Term : std::uint8_t { kU, kV, kW };

  static Labels united(const Labels& labels, const Labels& more) {
    return joined(labels, ops::without(more, labels));
  }

  double elements(const Labels& labels) const {
    double count = 1;
    for (const int label : labels) count *= static_cast<double>(lengths_[label]);
    return count;
  }

  // For `count` axes of `x` from `first` on. An axis of length 1 gets none.
  Labels new_labels(const Tensor& x, int first, int count) {
    Labels labels;
    for (int axis = first; axis < first + count; ++axis) {
      if (x.shape()[axis] == 1) continue;
      labels.push_back(static_cast<int>(lengths_.size()));
      lengths_.push_back(x.shape()[axis]);
    }
    return labels;
  }

  // Deals labels out, in order, to axes of these lengths. It fails if a label would be divided.
  std::optional<std::vector<Labels>> by_axis(const Labels& labels, const Shape& shape) const {
    std::vector<Labels> axes;
    auto next = labels.begin();
    for (const std::int64_t length : shape) {
      Labels& axis = axes.emplace_back();
      while (elements(axis) < static_cast<double>(length)) axis.push_back(*next++);
      if (elements(axis) != static_cast<double>(length)) return std::nullopt;
    }
    return axes;
  }

  // Labels the inner product's operands, and gives the labels of its result.
  Labels label_inner() {
    const DotAxes axes(*key(inner()));
    const Tensor &u = inner()->inputs[0], &v = inner()->inputs[1];
    const Labels batch = new_labels(u, 0, axes.batch_axes);
    const Labels rows = new_labels(u, axes.batch_axes, axes.m_axes);
    const Labels depth = new_labels(v, axes.batch_axes, axes.k_axes);
    const Labels columns = new_labels(v, axes.batch_axes + axes.k_axes, axes.n_axes);
    terms_ = {{u, joined(batch, rows, depth)}, {v, joined(batch, depth, columns)}};
    return joined(batch, rows, columns);
  }

  bool label_axes(int operand) {
    Labels labels = label_inner();
    for (auto node = path_.rbegin(); node != path_.rend(); ++node) {
      if ((*node)->op != Op::Transpose) continue;
      const auto axes = by_axis(labels, (*node)->inputs[0].shape());
      if (!axes) return false;
      labels.clear();
      for (const int axis : (*node)->attributes.axes) labels = joined(labels, (*axes)[axis]);
    }
    const DotAxes axes(*key(outer()));
    const Tensor& w = outer()->inputs[1 - operand];
    const bool is_left = operand == 0;
    const auto groups =
        by_axis(labels, {axes.batch, is_left ? axes.m : axes.k, is_left ? axes.k : axes.n});
    if (!groups) return false;
    const Labels &batch = (*groups)[0], &first = (*groups)[1], &second = (*groups)[2];
    if (is_left) {
      const Labels columns = new_labels(w, axes.batch_axes + axes.k_axes, axes.n_axes);
      terms_.push_back({w, joined(batch, second, columns)});
      output_ = joined(batch, first, columns);
    } else {
      const Labels rows = new_labels(w, axes.batch_axes, axes.m_axes);
      terms_.push_back({w, joined(batch, rows, first)});
      output_ = joined(batch, rows, second);
    }
    return lengths_.size() <= kMaxRank;
  }

  Tensors path_;
  std::vector<ops::Labelled> terms_;
  Labels output_;
  // By label.
  std::vector<std::int64_t> lengths_;
};

using Chains = std::vector<Chain>;

// Whether the chains of one inner product are all that uses it, directly or along their paths.
bool are_all_its_uses(const Chains& chains, const Rewriter& rewriter) {
  graph::NodeMap<std::set<const graph::Node*>> users;
  graph::NodeSet outers;
  for (const Chain& chain : chains) {
    // A product of U V with itself would still need it.
    if (outers.contains(key(chain.outer()))) return false;
    outers.insert(key(chain.outer()));
    const Tensors& path = chain.path();
    for (std::size_t i = 1; i < path.size(); ++i) users[key(path[i])].insert(key(path[i - 1]));
  }
  return std::ranges::all_of(chains, [&](const Chain& chain) {
    return std::all_of(chain.path().begin() + 1, chain.path().end(), [&](const Tensor& node) {
      return std::ssize(users[key(node)]) == rewriter.uses(node);
    });
  });
}

bool saves_enough(const Chains& chains) {
  auto before = static_cast<double>(DotAxes(*key(chains[0].inner())).flops());
  double after = 0;
  for (const Chain& chain : chains) {
    before += static_cast<double>(DotAxes(*key(chain.outer())).flops());
    after += chain.reordered_flops();
  }
  return kLeastSaving * after <= before;
}

// A product takes part in the chains of only one inner product. The next round sees the rest.
graph::Graph reorder_once(const graph::Graph& graph) {
  Rewriter rewriter(graph);
  graph::NodeMap<Chains> by_inner;
  for (const Tensor& node : rewriter.nodes()) {
    for (int operand = 0; operand < 2 && may_reorder(node); ++operand) {
      if (auto chain = Chain::through(node, operand))
        by_inner[key(chain->inner())].push_back(*chain);
    }
  }
  graph::NodeMap<const Chain*> by_outer;
  const auto is_taken = [&](const Chain& chain) {
    return by_outer.contains(key(chain.outer())) || by_outer.contains(key(chain.inner()));
  };
  for (const Tensor& node : rewriter.nodes()) {
    if (node->op != Op::Dot || !by_inner.contains(key(node))) continue;
    const Chains& chains = by_inner[key(node)];
    if (!saves_enough(chains) || !are_all_its_uses(chains, rewriter) ||
        std::ranges::any_of(chains, is_taken))
      continue;
    for (const Chain& chain : chains) by_outer[key(chain.outer())] = &chain;
  }
  return rewriter.run([&](const Tensor& node) {
    return by_outer.contains(key(node)) ? by_outer[key(node)]->reordered(rewriter)
                                        : rewriter.copy(node, reorder_products);
  });
}

}  // namespace

graph::Graph reorder_products(const graph::Graph& graph) {
  const graph::Graph changed = reorder_once(graph);
  return is_same(changed, graph) ? graph : reorder_products(changed);
}

}  // namespace steppe::compile
