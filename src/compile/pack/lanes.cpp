#include "compile/pack/lanes.h"

#include <algorithm>
#include <unordered_map>

#include "compile/forms/arranging.h"

namespace steppe::compile {

std::size_t Lanes::number_of(const Tensor& node) {
  const auto [found, is_new] = numbers_.try_emplace(graph::key(node), nodes_.size());
  if (is_new) {
    sets_.add();
    nodes_.push_back(node);
  }
  return found->second;
}

void Lanes::link(const Tensors& members, const Tensors& operands) {
  constexpr int kMostInALane = 3;
  graph::NodeMap<int> uses;
  for (const Tensor& operand : operands) {
    if (++uses[graph::key(under_reshapes(operand))] > kMostInALane) return;
  }
  for (std::size_t i = 0; i < members.size(); ++i) {
    const std::size_t operand = number_of(under_reshapes(operands[i]));
    sets_.merge(operand, number_of(members[i]));
  }
}

void Lanes::rank(const std::function<Rank(const Tensor&)>& rank_of) {
  ranks_.assign(nodes_.size(), {kByAge + 1, 0});
  for (std::size_t i = 0; i < nodes_.size(); ++i) {
    const Rank own = rank_of(nodes_[i]);
    Rank& best = ranks_[sets_.find(i)];
    // Among several slices the first one counts, since that is a slice of the same value in every
    // lane.
    if (own.first == kByAge ? own < best : own.first < best.first) best = own;
  }
}

std::vector<Tensors> Lanes::in_turns(const Tensors& members) {
  const auto is_linked = [&](const Tensor& node) { return numbers_.contains(graph::key(node)); };
  if (!std::ranges::all_of(members, is_linked)) return {members};
  const auto lane_of = [&](const Tensor& node) {
    return sets_.find(numbers_.at(graph::key(node)));
  };
  std::vector<Tensors> turns;
  std::unordered_map<std::size_t, std::size_t> counts;
  for (const Tensor& member : members) {
    const std::size_t turn = counts[lane_of(member)]++;
    if (turn == turns.size()) turns.emplace_back();
    turns[turn].push_back(member);
  }
  for (Tensors& turn : turns)
    std::ranges::stable_sort(turn, {}, [&](const Tensor& node) { return ranks_[lane_of(node)]; });
  return turns;
}

}  // namespace steppe::compile
