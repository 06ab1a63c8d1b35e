#include "gpu/sweeps/grouping.h"

#include <algorithm>

#include "gpu/sweeps/tiling.h"

namespace steppe::gpu {

Grouping::Grouping(const Scores& scores, const Replacements& graph, const Traits& traits)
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

bool Grouping::form_groups() {
  for (const Softmax& softmax : softmaxes_) add_online(softmax);
  for (std::size_t i = 0; i < scores_.totals.size(); ++i) {
    const auto takes_it = [&](Group& group) { return try_to_join(group, i); };
    if (placed_[i] || std::ranges::any_of(groups_, takes_it)) continue;
    groups_.push_back({{i}, {scores_.totals[i].value}});
    if (!fits(groups_.back())) return false;
  }
  return true;
}

Sweep Grouping::sweep_of(const Group& group) const {
  return {scores_.axes[scores_.totals[group.totals[0]].side],
          with_reciprocals(group.results, scores_, softmaxes_)};
}

Grouping::Set Grouping::reached_from(const Tensor& value) {
  return graph_.walk(value, reached_, [&](const Tensor& node, const std::vector<Set>& inputs) {
    Set found;
    for (const Set& input : inputs) found |= input;
    for (std::size_t i = 0; i < scores_.totals.size(); ++i)
      found[i] = found[i] || scores_.totals[i].original.is(node);
    return found;
  });
}

Grouping::Set Grouping::set_of(const std::vector<std::size_t>& totals) {
  Set set;
  for (const std::size_t i : totals) set.set(i);
  return set;
}

Grouping::Set Grouping::closure_of(Set set) const {
  for (Set before; before != set;) {
    before = set;
    for (std::size_t i = 0; i < needs_.size(); ++i) set |= before[i] ? needs_[i] : Set();
    for (const Group& group : groups_)
      set |= (set & set_of(group.totals)).any() ? set_of(group.totals) : Set();
  }
  return set;
}

bool Grouping::fits(const Group& group) const {
  return tiling_for(sweep_of(group), traits_).has_value();
}

void Grouping::add_online(const Softmax& softmax) {
  const auto is_free = [&](const Tensor& parameter) {
    return !closure_of(reached_from(scores_.stored.at(key(parameter))))[softmax.maximum];
  };
  std::optional<Group> best;
  std::vector<std::size_t> products;
  const auto try_with = [&](const std::vector<std::size_t>& more) {
    const std::optional<Tensors> results = online_results(scores_, softmax, more, is_free);
    if (!results) return;
    const Group group{graph::joined(std::vector{softmax.maximum, softmax.sum}, more), *results};
    if (!fits(group)) return;
    best = group;
    products = more;
  };
  try_with({});
  for (std::size_t i = 0; i < scores_.totals.size(); ++i) {
    if (!placed_[i]) try_with(graph::joined(products, std::vector{i}));
  }
  if (!best) return;
  placed_ |= set_of(best->totals);
  groups_.push_back(*best);
}

// Adds total `i` to the group if they share a source, which is what makes joining them pay.
bool Grouping::try_to_join(Group& group, std::size_t i) const {
  const Scores::Total& total = scores_.totals[i];
  const Set members = set_of(group.totals);
  if (scores_.totals[group.totals[0]].side != total.side || closure_of(members)[i] ||
      (closure_of(Set().set(i)) & members).any()) {
    return false;
  }
  const Group both{graph::joined(group.totals, std::vector{i}),
                   graph::joined(group.results, Tensors{total.value})};
  const Sweep old = sweep_of(group), alone = sweep_of({{i}, {total.value}});
  if (old.is_online() || old.folds_batch() || alone.folds_batch() || !fits(both) ||
      sweep_of(both).sources.size() == old.sources.size() + alone.sources.size()) {
    return false;
  }
  group = both;
  return true;
}

}  // namespace steppe::gpu
