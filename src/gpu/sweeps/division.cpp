#include "gpu/sweeps/division.h"

#include <algorithm>

#include "gpu/sweeps/tiling.h"

namespace steppe::gpu {

Division::Division(const Scores& scores, const Replacements& graph, const Traits& traits)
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

bool Division::divide() {
  for (const Softmax& softmax : softmaxes_) add_running(softmax);
  for (std::size_t i = 0; i < scores_.totals.size(); ++i) {
    const auto takes_it = [&](Part& part) { return try_to_join(part, i); };
    if (placed_[i] || std::ranges::any_of(parts_, takes_it)) continue;
    parts_.push_back({{i}, {scores_.totals[i].value}});
    if (!fits(parts_.back())) return false;
  }
  return true;
}

Sweep Division::sweep_of(const Part& part) const {
  return {scores_.axes[scores_.totals[part.totals[0]].side],
          with_reciprocals(part.results, scores_, softmaxes_)};
}

Division::Set Division::reached_from(const Tensor& value) {
  return graph_.walk(value, reached_, [&](const Tensor& node, const std::vector<Set>& inputs) {
    Set found;
    for (const Set& input : inputs) found |= input;
    for (std::size_t i = 0; i < scores_.totals.size(); ++i)
      found[i] = found[i] || scores_.totals[i].original.is(node);
    return found;
  });
}

Division::Set Division::set_of(const std::vector<std::size_t>& totals) {
  Set set;
  for (const std::size_t i : totals) set.set(i);
  return set;
}

Division::Set Division::closure_of(Set set) const {
  for (Set before; before != set;) {
    before = set;
    for (std::size_t i = 0; i < needs_.size(); ++i) set |= before[i] ? needs_[i] : Set();
    for (const Part& part : parts_)
      set |= (set & set_of(part.totals)).any() ? set_of(part.totals) : Set();
  }
  return set;
}

bool Division::fits(const Part& part) const {
  return tiling_for(sweep_of(part), traits_).has_value();
}

void Division::add_running(const Softmax& softmax) {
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

// Adds total `i` to the group if they share a source, which is what makes joining them pay.
bool Division::try_to_join(Part& part, std::size_t i) const {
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

}  // namespace steppe::gpu
