#include "compile/ranks/rank_plan.h"

#include <algorithm>

namespace steppe::compile {

using graph::key;
using graph::kPartial;
using graph::kWhole;
using graph::Op;

RankPlan::RankPlan(const graph::Graph& graph, std::size_t arguments, std::int64_t rows)
    : rows_(rows) {
  const Tensors nodes = graph::sorted_nodes(graph.results);
  uses_ = graph::count_uses(nodes, graph.results);
  const Member& by_rows = own_shardings_.emplace_back(Member{{{}, {0}}});
  for (std::size_t i = 0; i < arguments; ++i) shardings_[key(graph.parameters[i])] = &by_rows;
  for (const Tensor& node : nodes) choose_sharding(node);

  for (const Tensor& result : graph.results) results_.push_back(need(result, kWhole));
  for (std::size_t i = 0; i < tasks_.size(); ++i) find_inputs(tasks_[i]);
  for (RankTask& each : tasks_) ordered_.push_back(&each);
  std::ranges::stable_sort(ordered_, {}, [](const RankTask* each) {
    // Rows may be taken from what an exchange has given.
    return std::pair(each->node->id, each->kind == Kind::Take ? 9 : static_cast<int>(each->kind));
  });
  std::map<const RankTask*, int> ahead;
  for (auto each = ordered_.rbegin(); each != ordered_.rend(); ++each) {
    const int own = (*each)->exchanges_ahead = ahead[*each] + ((*each)->kind == Kind::Exchange);
    for (const RankTask* input : (*each)->inputs) ahead[input] = std::max(ahead[input], own);
  }
}

const Member* RankPlan::sharding_of(const Tensor& node) const {
  const auto found = shardings_.find(key(node->op == Op::Result ? node->inputs[0] : node));
  return found == shardings_.end() ? nullptr : found->second;
}

int RankPlan::place_of(const Tensor& node) const {
  const Member* how = sharding_of(node);
  if (how == nullptr) return kWhole;
  return how->split.results[node->op == Op::Result ? node->attributes.index : 0];
}

void RankPlan::choose_sharding(const Tensor& node) {
  if (node->op == Op::Result || node->inputs.empty()) return;
  if (passes_shares_on(node)) {
    const std::vector<int> shares(node->inputs.size(), kPartial);
    shardings_[key(node)] = &own_shardings_.emplace_back(Member{{shares, {kPartial}}});
  } else if (const Member* how = best_split(node)) {
    shardings_[key(node)] = how;
  }
}

// Whether the node is linear in partial sums, and so gives a partial sum. The gradients for the
// many uses of one weight are thereby added up before they are exchanged.
bool RankPlan::passes_shares_on(const Tensor& node) const {
  constexpr Op kLinear[] = {Op::Add, Op::Sub, Op::Neg, Op::Concat, Op::Reshape, Op::Transpose};
  const bool is_linear = std::ranges::count(kLinear, node->op) > 0 ||
                         (node->op == Op::Reduce && node->attributes.fold == Op::Add);
  return is_linear && std::ranges::all_of(node->inputs, [&](const Tensor& input) {
           return place_of(input) == kPartial && uses_.at(key(input)) == 1;
         });
}

// The split that agrees with the places of the most bytes of operands. Null if none agrees with
// any.
const Member* RankPlan::best_split(const Tensor& node) {
  const auto is_sharded = [&](const Tensor& input) { return place_of(input) >= 0; };
  if (std::ranges::none_of(node->inputs, is_sharded)) return nullptr;
  const Member* best = nullptr;
  std::int64_t most_bytes = -1;
  for (const Member& how : finder_(node, rows_)) {
    // The few rows that were looked up in a large table travel, and not the table.
    if (node->op == Op::Scatter && how.split.results[0] == kPartial &&
        node->inputs[2].size() < node.size()) {
      continue;
    }
    std::int64_t bytes = -1;
    for (std::size_t i = 0; i < node->inputs.size(); ++i) {
      const Tensor& input = node->inputs[i];
      if (is_sharded(input) && how.split.operands[i] == place_of(input))
        bytes += input.spec().bytes() + 1;
    }
    if (bytes > most_bytes) std::tie(best, most_bytes) = std::pair(&how, bytes);
  }
  return best;
}

const Member* RankPlan::split_that_gives(const Tensor& node, int place) {
  const bool is_result = node->op == Op::Result;
  if (node->op == Op::Parameter || sharding_of(node) != nullptr) return nullptr;
  for (const Member& how : finder_(is_result ? node->inputs[0] : node, rows_)) {
    if (how.split.results[is_result ? node->attributes.index : 0] == place) return &how;
  }
  return nullptr;
}

const RankTask* RankPlan::need(const Tensor& node, int place) {
  if (place == place_of(node)) return task(Kind::Compute, node, place, sharding_of(node));
  if (place == kWhole) return task(Kind::Exchange, node, place);
  if (place == kPartial) return task(graph::is_zeros(node) ? Kind::Fill : Kind::Share, node, place);
  if (graph::known_fill(node)) return task(Kind::Fill, node, place);
  // A value that could be computed whole, such as a dropout mask, is still computed only for the
  // rank's own rows.
  const Member* how = split_that_gives(node, place);
  return task(how != nullptr ? Kind::Compute : Kind::Take, node, place, how);
}

const RankTask* RankPlan::task(Kind kind, const Tensor& node, int place, const Member* how) {
  RankTask*& known = known_[{node->id, kind, place, how}];
  if (known == nullptr) known = &tasks_.emplace_back(RankTask{kind, node, place, how});
  return known;
}

void RankPlan::find_inputs(RankTask& own) {
  const Tensor& node = own.node;
  if (own.kind == Kind::Take) own.inputs = {need(node, kWhole)};
  if (own.kind == Kind::Share) own.inputs = {need(node, place_of(node))};
  if (own.kind == Kind::Exchange) own.inputs = {need(node, kPartial)};
  if (own.kind != Kind::Compute) return;
  if (node->op == Op::Result) {
    own.inputs = {task(Kind::Compute, node->inputs[0], kWhole, own.how)};
    return;
  }
  for (std::size_t i = 0; i < node->inputs.size(); ++i)
    own.inputs.push_back(need(node->inputs[i], own.how ? own.how->split.operands[i] : kWhole));
}

}  // namespace steppe::compile
