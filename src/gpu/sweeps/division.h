// Shares out the totals of one set of scores among as few sweeps as it can.
#pragma once

#include <bitset>
#include <map>

#include "gpu/sweeps/replacements.h"
#include "gpu/sweeps/softmax.h"

namespace steppe::gpu {

class Division {
 public:
  struct Part {
    std::vector<std::size_t> totals;
    Tensors results;
  };

  // `graph` is the one that has the scores. All three must outlive it.
  Division(const Scores& scores, const Replacements& graph, const Traits& traits);

  // False if a total fits no sweep.
  bool divide();
  const std::vector<Part>& parts() const { return parts_; }
  // For the totals that are in no part.
  const std::map<std::size_t, Shortcut>& shortcuts() const { return shortcuts_; }
  Sweep sweep_of(const Part& part) const;

 private:
  // Of totals, by their positions.
  using Set = std::bitset<Scores::kMostTotals>;

  static Set set_of(const std::vector<std::size_t>& totals);
  Set reached_from(const Tensor& value);
  // All that must have been computed if these are. A sweep's totals come together.
  Set closure_of(Set set) const;
  bool fits(const Part& part) const;
  void add_running(const Softmax& softmax);
  bool try_to_join(Part& part, std::size_t total) const;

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

}  // namespace steppe::gpu
