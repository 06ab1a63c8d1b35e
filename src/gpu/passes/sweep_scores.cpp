// Replaces the folds and products of scores by sweeps: see sweeps/sweep.h.
#include <algorithm>
#include <bitset>
#include <map>
#include <numeric>

#include "compile/passes.h"
#include "gpu/passes/passes.h"
#include "gpu/regions.h"
#include "gpu/sweeps/hidden_tiles.h"
#include "gpu/sweeps/softmax.h"
#include "graph/context.h"
#include "graph/prim.h"
#include "graph/primitives/dot.h"
#include "graph/structure.h"

namespace steppe::gpu {
namespace {

using graph::key;
using graph::Op;
// Of totals, by their positions.
using Set = std::bitset<64>;

// A graph in which some nodes have others to take their place.
class Replacements {
 public:
  void replace(const Tensor& node, Tensor by) { by_[key(node)] = {node, {std::move(by)}}; }
  bool has(const Tensor& node) const { return by_.contains(key(node)); }
  const Tensors& inputs_of(const Tensor& node) const {
    const auto found = by_.find(key(node));
    return found == by_.end() ? node->inputs : found->second.second;
  }

  // Gives `root` and all that it needs an entry in `made`, each after its inputs.
  template <class Value, class Make>
  const Value& walk(const Tensor& root, graph::NodeMap<Value>& made, const Make& make) const {
    for (Tensors stack{root}; !stack.empty();) {
      const Tensor node = stack.back();
      const std::size_t height = stack.size();
      if (!made.contains(key(node))) {
        for (const Tensor& input : inputs_of(node)) {
          if (!made.contains(key(input))) stack.push_back(input);
        }
        if (stack.size() > height) continue;
        std::vector<Value> inputs;
        for (const Tensor& input : inputs_of(node)) inputs.push_back(made.at(key(input)));
        made.emplace(key(node), make(node, inputs));
      }
      stack.pop_back();
    }
    return made.at(key(root));
  }

 private:
  graph::NodeMap<std::pair<Tensor, Tensors>> by_;
};

// Shares out the totals of one set of scores among as few sweeps as it can.
class Division {
 public:
  struct Part {
    std::vector<std::size_t> totals;
    Tensors results;
  };

  Division(const Scores& scores, const Replacements& graph, const Traits& traits)
      : scores_(scores), graph_(graph), traits_(traits), softmaxes_(softmaxes_in(scores)) {
    for (std::size_t i = 0; i < scores.totals.size(); ++i) {
      needs_.push_back(reached_from(scores.totals[i].original).reset(i));
      if (std::optional<Shortcut> shortcut = shortcut_to(scores, i)) {
        needs_[i].set(shortcut->product);
        shortcuts_.emplace(i, std::move(*shortcut));
        placed_.set(i);
      }
    }
  }

  // False if a total fits no sweep.
  bool divide() {
    for (const Softmax& softmax : softmaxes_) add_running(softmax);
    for (std::size_t i = 0; i < scores_.totals.size(); ++i) {
      const auto takes_it = [&](Part& part) { return try_to_join(part, i); };
      if (placed_[i] || std::ranges::any_of(parts_, takes_it)) continue;
      parts_.push_back({{i}, {scores_.totals[i].value}});
      if (!fits(parts_.back())) return false;
    }
    return true;
  }

  const std::vector<Part>& parts() const { return parts_; }
  const std::map<std::size_t, Shortcut>& shortcuts() const { return shortcuts_; }
  Sweep sweep_of(const Part& part) const {
    return {scores_.axes[scores_.totals[part.totals[0]].side],
            with_reciprocals(part.results, scores_, softmaxes_)};
  }

 private:
  Set reached_from(const Tensor& value) {
    return graph_.walk(value, reached_, [&](const Tensor& node, const std::vector<Set>& inputs) {
      Set found;
      for (const Set& input : inputs) found |= input;
      for (std::size_t i = 0; i < scores_.totals.size(); ++i)
        found[i] = found[i] || scores_.totals[i].original.is(node);
      return found;
    });
  }

  static Set set_of(const std::vector<std::size_t>& totals) {
    Set set;
    for (const std::size_t i : totals) set.set(i);
    return set;
  }

  // All that must have been computed if these are. A sweep's totals come together.
  Set closure_of(Set set) const {
    for (Set before; before != set;) {
      before = set;
      for (std::size_t i = 0; i < needs_.size(); ++i) set |= before[i] ? needs_[i] : Set();
      for (const Part& part : parts_)
        set |= (set & set_of(part.totals)).any() ? set_of(part.totals) : Set();
    }
    return set;
  }

  bool fits(const Part& part) const { return tiling_for(sweep_of(part), traits_).has_value(); }

  void add_running(const Softmax& softmax) {
    const auto is_free = [&](const Tensor& parameter) {
      return !closure_of(reached_from(scores_.stored.at(key(parameter))))[softmax.maximum];
    };
    std::optional<Part> best;
    std::vector<std::size_t> products;
    const auto try_with = [&](const std::vector<std::size_t>& more) {
      const std::optional<Tensors> results = running_results(scores_, softmax, more, is_free);
      if (!results) return;
      const Part part{graph::joined(std::vector{softmax.maximum, softmax.sum}, more), *results};
      if (!fits(part)) return;
      best = part;
      products = more;
    };
    try_with({});
    for (std::size_t i = 0; i < scores_.totals.size(); ++i) {
      if (!placed_[i]) try_with(graph::joined(products, std::vector{i}));
    }
    if (!best) return;
    placed_ |= set_of(best->totals);
    parts_.push_back(*best);
  }

  // It gains where they share a source.
  bool try_to_join(Part& part, std::size_t i) const {
    const Scores::Total& total = scores_.totals[i];
    const Set members = set_of(part.totals);
    if (scores_.totals[part.totals[0]].side != total.side || closure_of(members)[i] ||
        (closure_of(Set().set(i)) & members).any()) {
      return false;
    }
    const Part both{graph::joined(part.totals, std::vector{i}),
                    graph::joined(part.results, Tensors{total.value})};
    const Sweep old = sweep_of(part), alone = sweep_of({{i}, {total.value}});
    if (old.is_running() || old.folds_batch() || alone.folds_batch() || !fits(both) ||
        sweep_of(both).sources.size() == old.sources.size() + alone.sources.size()) {
      return false;
    }
    part = both;
    return true;
  }

  const Scores& scores_;
  const Replacements& graph_;
  const Traits& traits_;
  const std::vector<Softmax> softmaxes_;
  graph::NodeMap<Set> reached_;
  std::vector<Set> needs_;
  Set placed_;
  std::vector<Part> parts_;
  std::map<std::size_t, Shortcut> shortcuts_;
};

// Where nothing folds them, scores are mostly a layer's activations. Deep ones are cheaper to store
// than to make again.
bool is_worth_sweeping(const Scores& scores) {
  const graph::DotAxes axes(*key(scores.sources[0]));
  const auto takes_maximum = [](const Scores::Total& total) {
    return total.value->op == Op::Reduce && total.value->attributes.fold != Op::Add;
  };
  return axes.k <= 64 || std::min(axes.m, axes.n) >= 8 * axes.k ||
         std::ranges::any_of(scores.totals, takes_maximum);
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
    for (Division::Part part : division.parts()) {
      const graph::LabelScope label(scores->totals[part.totals.back()].original->label);
      const std::vector<int> order =
          order_in_memory(scores->stored.at(key(division.sweep_of(part).own_operands[0])));
      const auto arranged = [&](const Tensor& x, std::size_t i, const std::vector<int>& axes) {
        return scores->totals[part.totals[i]].value->op == Op::Dot ? prim::transpose(x, axes) : x;
      };
      for (std::size_t i = 0; i < part.totals.size(); ++i) {
        const DType dtype = dtype_to_store(scores->totals[part.totals[i]]);
        part.results[i] = arranged(prim::cast(part.results[i], dtype), i, order);
      }
      const Tensors swept = record(division.sweep_of(part), scores->stored);
      for (std::size_t i = 0; i < swept.size(); ++i)
        results[part.totals[i]] = arranged(swept[i], i, graph::inverse_order(order));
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

  Tensors record(const Sweep& sweep, const graph::NodeMap<Tensor>& stored) {
    Tensors operands;
    for (const Tensor& parameter : sweep.parameters) operands.push_back(stored.at(key(parameter)));
    const Tiling tiling = tiling_for(sweep, traits_).value();
    if (const std::optional<Mask> mask = mask_of(sweep, tiling))
      operands.push_back(shared(kinds_of_tiles(*mask, sweep.axes, tiling, stored)));
    return sweep.record(operands);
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
};

}  // namespace

graph::Graph sweep_scores(const graph::Graph& graph, const Traits& traits) {
  return Pass(graph, traits).run();
}

}  // namespace steppe::gpu
