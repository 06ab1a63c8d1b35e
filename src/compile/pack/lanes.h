// A *lane* is a set of nodes from different families that feed each other, such as the ops that
// update one variable. If all families list their members in the order of their lanes, each pack is
// the operand of the next without reordering.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <utility>
#include <vector>

#include "graph/traverse.h"

namespace steppe::compile {

// Union-find. Each set is named by its least member.
class DisjointSets {
 public:
  std::size_t add() { return parents_.emplace_back(parents_.size()); }
  std::size_t find(std::size_t member) {
    while (parents_[member] != member) member = parents_[member] = parents_[parents_[member]];
    return member;
  }
  void merge(std::size_t a, std::size_t b) {
    a = find(a);
    b = find(b);
    parents_[a < b ? b : a] = a < b ? a : b;
  }

 private:
  std::vector<std::size_t> parents_;
};

class Lanes {
 public:
  // What a lane is sorted by: the kind of evidence for its position, where the lowest kind is the
  // best, and that position. The weakest kind is the age of the lane's oldest node.
  using Rank = std::pair<int, std::uint64_t>;
  static constexpr int kByAge = 2;

  // Puts each member in the lane of its operand, unless many share one.
  void link(const Tensors& members, const Tensors& operands);
  // Gives each lane the best rank among its nodes. Call it after all links.
  void rank(const std::function<Rank(const Tensor&)>& rank_of);
  // Sorts the members into *turns*: the first member of each lane in the lanes' order, then the
  // second of each, and so on.
  std::vector<Tensors> in_turns(const Tensors& members);

 private:
  std::size_t number_of(const Tensor& node);

  DisjointSets sets_;
  graph::NodeMap<std::size_t> numbers_;
  Tensors nodes_;
  std::vector<Rank> ranks_;
};

}  // namespace steppe::compile
