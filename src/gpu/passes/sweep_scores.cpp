// Replaces the folds and products of scores by sweeps: see sweeps/sweep.h.
#include <algorithm>
#include <map>
#include <numeric>

#include "compile/passes.h"
#include "gpu/passes/passes.h"
#include "gpu/regions.h"
#include "gpu/sweeps/division.h"
#include "gpu/sweeps/draws.h"
#include "gpu/sweeps/hidden_tiles.h"
#include "graph/context.h"
#include "graph/prim.h"
#include "graph/primitives/dot.h"
#include "graph/structure.h"

namespace steppe::gpu {
namespace {

using graph::key;
using graph::Op;

// Without a softmax, scores are mostly a layer's activations. Deep ones are cheaper to store than
// to make again, and so are those that must be stored anyway.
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

// Products are stored with their axes in the order of the own operand's, which is mostly how their
// users want them: the heads of attention's result, like its query's, come after the positions.
std::vector<int> order_in_memory(const Tensor& operand) {
  std::vector<int> order(operand.rank());
  std::iota(order.begin(), order.end(), 0);
  const std::optional<graph::Layout> layout = layout_under_views(operand);
  if (!layout || std::ranges::count(layout->strides, 0) > 0) return order;
  std::stable_sort(order.begin(), order.end() - 1,
                   [&](int a, int b) { return layout->strides[a] > layout->strides[b]; });
  return order;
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
    for (const Tensor& node : nodes_) replacements_.walk(node, copies, copy);
    graph::Graph swept{graph_.parameters, {}};
    for (const Tensor& result : graph_.results) swept.results.push_back(copies.at(key(result)));
    return swept;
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
    Division division(*scores, replacements_, traits_);
    if (!division.divide()) return;
    for (const Tensor& node : own) taken_.insert(key(node));

    Tensors results(scores->totals.size());
    kept_draws_.clear();
    for (const Division::Part& part : division.parts()) {
      const Tensors swept = record(*scores, division, part);
      for (std::size_t i = 0; i < swept.size(); ++i) results[part.totals[i]] = swept[i];
    }
    for (std::size_t i = 0; i < results.size(); ++i) {
      const graph::LabelScope label(scores->totals[i].original->label);
      if (const auto found = division.shortcuts().find(i); found != division.shortcuts().end())
        results[i] = found->second.value(results[found->second.product]);
      replace(scores->totals[i].original, scores->totals[i].restore(results[i]));
    }
  }

  // A product that is only used in 16 bits is written so.
  DType dtype_to_store(const Scores::Total& total) const {
    if (total.is_of_all_scores()) return total.original.dtype();
    if (total.is_partial || total.original->op != Op::Dot) return DType::Float32;
    const Tensors& users = users_.at(key(total.original));
    const auto narrows = [&](const Tensor& user) {
      return user && user->op == Op::Cast && is_half(user.dtype()) &&
             user.dtype() == users[0].dtype();
    };
    return (std::ranges::all_of(users, narrows) ? users[0] : total.original).dtype();
  }

  void replace(const Tensor& original, const Tensor& value) {
    replacements_.replace(original, prim::cast(value, original.dtype()));
    if (size_of(value.dtype()) >= size_of(original.dtype())) return;
    for (const Tensor& cast : users_.at(key(original))) replacements_.replace(cast, value);
  }

  // Gives the values of the part's totals.
  Tensors record(const Scores& scores, const Division& division, Division::Part part) {
    const graph::LabelScope label(scores.totals[part.totals.back()].original->label);
    const std::vector<int> order =
        order_in_memory(scores.stored.at(key(division.sweep_of(part).own_operands[0])));
    const auto arranged = [&](const Tensor& x, std::size_t i, const std::vector<int>& axes) {
      return scores.totals[part.totals[i]].value->op == Op::Dot ? prim::transpose(x, axes) : x;
    };
    for (std::size_t i = 0; i < part.totals.size(); ++i) {
      const DType dtype = dtype_to_store(scores.totals[part.totals[i]]);
      part.results[i] = arranged(prim::cast(part.results[i], dtype), i, order);
    }
    const Sweep sweep = division.sweep_of(part);
    Tensors operands;
    for (const Tensor& parameter : sweep.parameters)
      operands.push_back(scores.stored.at(key(parameter)));

    Sweep::Aids aids;
    const Tiling tiling = tiling_for(sweep, traits_).value();
    if (const std::optional<Mask> mask = mask_of(sweep, tiling))
      aids.kinds = shared(kinds_of_tiles(*mask, sweep.axes, tiling, scores.stored));
    const Tensor draws = division.parts().size() > 1 ? draws_in(sweep) : Tensor();
    if (const auto origin = scores.origins.find(key(draws)); origin != scores.origins.end()) {
      const int side = scores.totals[part.totals[0]].side;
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

  // Layers mostly have one mask, whose tiles are then classed once.
  Tensor shared(const Tensor& value) {
    const auto is_old = [&](const Tensor& node) { return users_.contains(key(node)); };
    graph::Substitution equal;
    for (const Tensor& node : graph::sorted_nodes({value}, is_old)) {
      if (is_old(node)) {
        equal.bind(node, node);
        continue;
      }
      graph::Encoding encoding;
      graph::encode_op(node->op, node->attributes, encoding);
      for (const Tensor& input : node->inputs)
        encoding.push_back(static_cast<std::int64_t>(equal(input)->id));
      Tensor& known = shared_[encoding];
      if (!known) known = graph::record_like(node, equal(node->inputs));
      equal.bind(node, known);
    }
    return equal(value);
  }

  const graph::Graph& graph_;
  const Traits& traits_;
  const Tensors nodes_;
  Users users_;
  graph::NodeSet taken_;
  Replacements replacements_;
  std::map<graph::Encoding, Tensor> shared_;
  // Of the present scores: the bits for a node, and the side that they are packed along.
  graph::NodeMap<std::pair<Tensor, int>> kept_draws_;
};

}  // namespace

graph::Graph sweep_scores(const graph::Graph& graph, const Traits& traits) {
  return Pass(graph, traits).run();
}

}  // namespace steppe::gpu
