// Groups the totals of one set of scores into as few sweeps as possible.
#pragma once

#include <bitset>
#include <map>

#include "gpu/sweeps/replacements.h"
#include "gpu/sweeps/softmax.h"

namespace steppe::gpu {

class Grouping {
 public:
  struct Group {
    std::vector<std::size_t> totals;
    Tensors results;
  };

  // `graph` is the graph that contains the scores. All three arguments must outlive this object.
  Grouping(const Scores& scores, const Replacements& graph, const Traits& traits);

  // Forms the groups. Returns false if some total fits no sweep.
  bool form_groups();
  const std::vector<Group>& groups() const { return groups_; }
  // The totals that need no sweep, and so are in no group.
  const std::map<std::size_t, Shortcut>& shortcuts() const { return shortcuts_; }
  Sweep sweep_of(const Group& group) const;

 private:
  // A set of totals, by their indices.
  using Set = std::bitset<Scores::kMostTotals>;

  static Set set_of(const std::vector<std::size_t>& totals);
  Set reached_from(const Tensor& value);
  // Adds all the totals that must be computed before or with these. A sweep computes all totals of
  // its group together.
  Set closure_of(Set set) const;
  bool fits(const Group& group) const;
  void add_online(const Softmax& softmax);
  bool try_to_join(Group& group, std::size_t total) const;

  const Scores& scores_;
  const Replacements& graph_;
  const Traits& traits_;
  const std::vector<Softmax> softmaxes_;
  graph::NodeMap<Set> reached_;
  std::vector<Set> needs_;
  Set placed_;
  std::vector<Group> groups_;
  std::map<std::size_t, Shortcut> shortcuts_;
};

}  // namespace steppe::gpu
