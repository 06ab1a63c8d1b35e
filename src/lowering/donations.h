// Buffer donation: decides which updates, loops and branches work in the memory of an operand. A
// node does so if that memory may be written, and no later step reads what it overwrites.
#pragma once

#include "lowering/aliases.h"

namespace steppe::lowering {

class Donations {
 public:
  struct Grants {
    std::vector<Takeover> takeovers;
    // Small views of what is overwritten that are still to be read. They are copied first.
    Tensors saved;
    // Whether the node writes to a variable while a step that can fail is still to come.
    bool needs_undo = false;
  };

  // No donations at all.
  Donations() = default;
  // The parameters that the sinks overwrite may be written from `first_safe_entry` on, or with
  // `can_undo` by any UpdateSlice.
  Donations(const graph::Graph& graph, const std::vector<Tensors>& schedule, const Sinks& sinks,
            std::size_t first_safe_entry, bool can_undo);

  const Aliases& aliases() const { return aliases_; }
  // Null if nothing is donated to the node.
  const Grants* of(const Tensor& node) const;
  // Whether a guest is later computed in the memory of this parameter or other value.
  bool is_donor(const Tensor& owner) const { return newest_.contains(graph::key(owner)); }
  // Whether the guest is the last value that is written in its owner's memory.
  bool is_newest(const Tensor& guest) const;

 private:
  class Search;

  Aliases aliases_;
  graph::NodeMap<Grants> grants_;
  // The latest guest of each owner.
  graph::NodeMap<Tensor> newest_;
};

}  // namespace steppe::lowering
