// Finds the small ops that one op could do side by side.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "graph/traverse.h"

namespace steppe::compile {

// How the members of a family get their operands side by side.
struct Stacking {
  // If set, by a Gather through a table of indices, whose cost does not depend on their order.
  // Otherwise by a view where the operands are evenly spaced, and by a copy of each where they are
  // not.
  bool by_tables = false;
  // For a loop's body, the operand of each parameter. These are stacked once, before the loop.
  graph::NodeMap<Tensor> loop_operands;

  std::size_t fewest_members() const { return by_tables ? 8 : 4; }
};

// A tree of additions and subtractions, as a loop of `total += term` gives.
struct LongSum {
  Tensors terms;
  // The terms from here on are subtracted.
  std::size_t added = 0;
};

// A *family* is a set of nodes that could become one pack. They have the same op and the same
// height in the graph, so that none depends on another, and corresponding inputs come from the same
// family. A family has enough members to pack, unless they are long sums.
class Families {
 public:
  static constexpr int kNone = -1;

  Families(const Tensors& nodes, const Tensors& results, const Stacking& stacking);

  // Related families list their members in the same order.
  const std::vector<Tensors>& all() const { return families_; }
  // The family's number, or kNone.
  int of(const Tensor& node) const { return facts_.at(graph::key(node)).family; }
  std::int64_t position_in_family(const Tensor& node) const {
    return facts_.at(graph::key(node)).position;
  }
  // Whether only small ops lie between the node and the results, as in an optimizer's updates.
  bool is_late(const Tensor& node) const { return facts_.at(graph::key(node)).is_late; }
  bool is_inside_sum(const Tensor& node) const { return facts_.at(graph::key(node)).is_inside_sum; }

  const LongSum* sum_at(const Tensor& node) const;
  // A long sum's terms, or else the node's inputs.
  const Tensors& inputs_of(const Tensor& node) const;
  // The members' inputs number `slot`.
  Tensors operands(const Tensors& members, std::size_t slot) const;

 private:
  struct Facts {
    int family = kNone;
    int uses = 0;
    std::int64_t position = 0;
    std::int64_t height = 0;
    bool is_late = true;
    bool is_inside_sum = false;
  };

  bool is_small(const Tensor& x) const;
  bool can_be_packed(const Tensor& node) const;
  void find_long_sum(const Tensor& root);
  Tensors measure_heights(const Tensors& nodes);
  void group(const Tensors& level);
  void split_by_shared_operands(const Tensors& members, std::size_t slot);
  void add_family(Tensors members);
  void order_members();
  void order_terms();

  const Stacking& stacking_;
  graph::NodeMap<Facts> facts_;
  graph::NodeMap<LongSum> sums_;
  std::vector<Tensors> families_;
};

// Whether the node joins many small parts end to end.
bool joins_many_parts(const Tensor& node);

}  // namespace steppe::compile
