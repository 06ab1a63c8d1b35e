// Replaces the reductions and products of scores by sweeps. See sweeps/sweep.h.
#include <algorithm>

#include <numeric>

#include "compile/passes.h"
#include "gpu/passes/passes.h"
#include "gpu/regions.h"
#include "gpu/sweeps/draws.h"
#include "gpu/sweeps/grouping.h"
#include "gpu/sweeps/hidden_tiles.h"
#include "graph/context.h"
#include "graph/prim.h"
#include "graph/primitives/dot.h"

namespace steppe::gpu {
namespace {

using graph::key;
using graph::Op;

// Without a softmax, the "scores" are mostly a layer's activations. They are cheaper to store than
// to recompute if their product is deep, or if they must be stored anyway. The bounds are
// estimates.
bool is_worth_sweeping(const Scores& scores) {
  const graph::DotAxes axes(*key(scores.sources[0]));
  const auto stored = std::ranges::count_if(scores.totals, &Scores::Total::is_of_all_scores);
  const auto count = [&](Op op, Op fold) {
    return std::ranges::count_if(scores.totals, [&](const Scores::Total& total) {
      return total.value->op == op && total.value->attributes.fold == fold;
    });
  };
  const bool has_maximum = count(Op::Reduce, Op::Max) > 0;
  if (stored > 0) return stored <= 2 && has_maximum && count(Op::Dot, Op::Identity) > 0;
  return has_maximum || axes.k <= 64 || std::min(axes.m, axes.n) >= 8 * axes.k;
}

bool is_provisional(const Tensor& x) { return x && x->op == Op::Cast && x->attributes.provisional; }

// An order of the axes in which the first `count` are sorted by falling stride, and the others
// follow.
std::vector<int> order_in_memory(const Tensor& value, int count) {
  std::vector<int> order(value.rank());
  std::iota(order.begin(), order.end(), 0);
  const std::optional<graph::Layout> layout = layout_under_views(value);
  const auto repeats = [&](int axis) {
    return layout->strides[axis] == 0 && value.shape()[axis] > 1;
  };
  if (!layout || std::ranges::any_of(order, repeats)) return order;
  std::stable_sort(order.begin(), order.begin() + count,
                   [&](int a, int b) { return layout->strides[a] > layout->strides[b]; });
  return order;
}

// Casts the value, and writes it as a Transpose of a C-order array, which is the form that
// `simplify` can move.
Tensor as_transposition(const Tensor& value, DType dtype) {
  if (!layout_under_views(value)) return prim::cast(value, dtype);
  const std::vector<int> order = order_in_memory(value, value.rank());
  const Tensor stored = prim::reshape(under_views(value), prim::transpose(value, order).shape());
  return prim::transpose(prim::cast(stored, dtype), graph::inverse_order(order));
}

class Pass {
 public:
  Pass(const graph::Graph& graph, const Traits& traits)
      : graph_(graph), traits_(traits), nodes_(graph::sorted_nodes(graph.results)) {}

  graph::Graph run() {
    for (const Tensor& node : nodes_) {
      if (may_make_scores(node) && !taken_.contains(key(node))) try_from(node);
    }
    graph::NodeMap<Tensor> copies;
    const auto copy = [&](const Tensor& node, const Tensors& inputs) {
      if (replacements_.has(node)) return inputs[0];
      if (node->op == Op::Parameter) return node;
      const auto in_body = [&](const graph::Graph& body) { return sweep_scores(body, traits_); };
      return graph::record_like(node, inputs, compile::with_bodies(node, in_body));
    };
    // Nodes keep their order, and each new node comes just before its first use.
    for (const Tensor& node : nodes_) {
      if (!replacements_.has(node) && !graph::is_view(node->op))
        replacements_.walk(node, copies, copy);
    }
    graph::Graph swept{graph_.parameters, {}};
    for (const Tensor& result : graph_.results)
      swept.results.push_back(replacements_.walk(result, copies, copy));
    // `simplify` moves later ops into the layout of the sweeps' results, and classifies the tiles
    // of equal masks only once.
    return taken_.empty() ? swept : compile::simplify(swept);
  }

 private:
  void find_users() {
    for (const Tensor& node : nodes_) {
      for (const Tensor& input : node->inputs) users_[key(input)].push_back(node);
    }
    for (const Tensor& result : graph_.results) users_[key(result)].emplace_back();
  }

  void try_from(const Tensor& product) {
    if (users_.empty()) find_users();
    const std::optional<Scores> scores = scores_from(product, users_, traits_);
    if (!scores || !is_worth_sweeping(*scores)) return;
    Tensors own = scores->sources;
    for (const Scores::Total& total : scores->totals) own.push_back(total.original);
    if (std::ranges::any_of(own, [&](const Tensor& x) { return taken_.contains(key(x)); })) return;
    Grouping grouping(*scores, replacements_, traits_);
    if (!grouping.form_groups()) return;
    for (const Tensor& node : own) taken_.insert(key(node));
    for (const Tensor& source : scores->sources)
      std::ranges::for_each(source->inputs, [&](auto& x) { keep_rounding(x); });

    Tensors results(scores->totals.size());
    kept_draws_.clear();
    for (const Grouping::Group& group : grouping.groups()) {
      const Tensors swept = record(*scores, grouping, group);
      for (std::size_t i = 0; i < swept.size(); ++i) results[group.totals[i]] = swept[i];
    }
    for (std::size_t i = 0; i < results.size(); ++i) {
      const graph::LabelScope label(scores->totals[i].original->label);
      if (const auto found = grouping.shortcuts().find(i); found != grouping.shortcuts().end())
        results[i] = found->second.value(results[found->second.product]);
      replace(scores->totals[i].original, scores->totals[i].restore(results[i]));
    }
  }

  // A product of 16-bit floats is stored in 16 bits, unless all its users take it unrounded.
  DType dtype_to_store(const Scores::Total& total) const {
    if (total.is_of_all_scores()) return total.original.dtype();
    if (total.is_partial || total.original->op != Op::Dot) return DType::Float32;
    const Tensors& users = users_.at(key(total.original));
    const auto rounding = std::ranges::find_if(users, is_provisional);
    return (rounding != users.end() ? *rounding : total.original).dtype();
  }

  void replace(const Tensor& original, const Tensor& value) {
    replacements_.replace(original, as_transposition(value, original.dtype()));
    for (const Tensor& user : users_.at(key(original))) {
      if (is_provisional(user) && user.dtype() == value.dtype())
        replacements_.replace(user, as_transposition(value, value.dtype()));
    }
  }

  // Makes an operand's provisional rounding final. A Shortcut must see exactly the operand that the
  // sweeps see, or its sum would not cancel theirs.
  void keep_rounding(const Tensor& stored) {
    const Tensor cast = under_views(stored);
    if (is_provisional(cast) && !replacements_.has(cast))
      replacements_.replace(cast, graph::record_like(cast, cast->inputs, {.dtype = cast.dtype()}));
  }

  // Records the sweep of one group, and returns the values of its totals.
  Tensors record(const Scores& scores, const Grouping& grouping, Grouping::Group group) {
    const graph::LabelScope label(scores.totals[group.totals.back()].original->label);
    // Products are stored with their axes in the memory order of the own side's operand, which is
    // mostly what their users want. In attention's result, as in its query, the heads then follow
    // the positions.
    const Tensor own = scores.stored.at(key(grouping.sweep_of(group).own_operands[0]));
    const std::vector<int> order = order_in_memory(own, own.rank() - 1);
    const auto arranged = [&](const Tensor& x, std::size_t i, const std::vector<int>& axes) {
      return scores.totals[group.totals[i]].value->op == Op::Dot ? prim::transpose(x, axes) : x;
    };
    for (std::size_t i = 0; i < group.totals.size(); ++i) {
      const DType dtype = dtype_to_store(scores.totals[group.totals[i]]);
      group.results[i] = arranged(prim::cast(group.results[i], dtype), i, order);
    }
    const Sweep sweep = grouping.sweep_of(group);
    Tensors operands;
    for (const Tensor& parameter : sweep.parameters)
      operands.push_back(scores.stored.at(key(parameter)));

    Sweep::Aids aids;
    const Tiling tiling = tiling_for(sweep, traits_).value();
    if (const std::optional<Mask> mask = mask_of(sweep, tiling))
      aids.kinds = kinds_of_tiles(*mask, sweep.axes, tiling, scores.stored);
    const Tensor draws = grouping.groups().size() > 1 ? draws_in(sweep) : Tensor();
    if (const auto origin = scores.origins.find(key(draws)); origin != scores.origins.end()) {
      const int side = scores.totals[group.totals[0]].side;
      auto& [bits, packed_side] = kept_draws_[key(origin->second)];
      if (!bits) {
        bits = packed(draws, sweep.axes, scores.stored);
        packed_side = side;
      }
      aids.draws = bits;
      aids.packed_side = packed_side == side ? kOwn : kOther;
    }
    Tensors results = sweep.record(operands, aids);
    for (std::size_t i = 0; i < results.size(); ++i)
      results[i] = arranged(results[i], i, graph::inverse_order(order));
    return results;
  }

  const graph::Graph& graph_;
  const Traits& traits_;
  const Tensors nodes_;
  Users users_;
  graph::NodeSet taken_;
  Replacements replacements_;

  // For the current scores: the packed bits of each random node, and the side that they are packed
  // along.
  graph::NodeMap<std::pair<Tensor, int>> kept_draws_;
};

}  // namespace

graph::Graph sweep_scores(const graph::Graph& graph, const Traits& traits) {
  return Pass(graph, traits).run();
}

}  // namespace steppe::gpu
