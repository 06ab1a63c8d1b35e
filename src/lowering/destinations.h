// Hands a graph's sinks back from its results towards the kernels, so that each value is computed
// where it is wanted: in a result, or in its part of a Concat or a Pad.
#pragma once

#include <functional>

#include "graph/traverse.h"
#include "lowering/builder.h"
#include "lowering/donations.h"

namespace steppe::lowering {

// What a device's kernels can do.
struct Abilities {
  // A kernel stores a value in several places and in any layout at no further cost, and reads all
  // of an element's operands before it stores any.
  bool stores_anywhere = false;
  // Its updates, loops and branches can work in an operand's memory, whatever its layout, and it
  // can undo an update.
  bool takes_donations = false;
  // A product may overwrite a variable, since it does not run after a failed check.
  bool can_skip_products = true;
  // The Scatters that cannot fail, since their indices are checked as soon as they exist.
  Tensors checked_scatters;
  // Memory that is filled with zeros once, before all loops, if the device has such.
  std::function<Place(const TensorSpec&)> allocate_zeros;
};

// A value that is not computed in its sink, and so is copied or added there. No value means zeros.
struct Delivery {
  Tensor value;
  Sink sink;
};
using Deliveries = std::vector<Delivery>;

class Destinations {
 public:
  struct Wishes {
    // Where the node's own kernel should put it, the first above all.
    Sinks sinks;
    // For a Concat or a Pad: how many of those its parts fill, and the parts that are not computed
    // there.
    std::size_t filled = 0;
    Deliveries parts;
    // Whether a Dot's addend, or what an update adds to, is accumulated into the sink by itself.
    bool drops_addend = false;
    // The node or views of it, due as soon as it exists.
    Deliveries after;
  };

  Destinations(Builder& builder, const graph::Graph& graph, const std::vector<Tensors>& schedule,
               const graph::NodeMap<int>& uses, const Sinks& sinks, const Abilities& abilities);

  const Wishes& of(const Tensor& node) const;
  const Donations& donations() const { return donations_; }
  // Whether a view is a result and nothing else, and so needs no place at its turn.
  bool is_only_delivered(const Tensor& view) const {
    return only_delivered_.contains(graph::key(view));
  }
  // Those that are due before the first step.
  const Deliveries& early() const { return early_; }
  // Those that wait until all else has run, since what they overwrite is read until then.
  const Deliveries& late() const { return late_; }

 private:
  bool offer(Tensor value, Sink sink, bool is_overwritten = false);
  void claim_overwrites(const graph::Graph& graph, const std::vector<Tensors>& schedule,
                        const Sinks& sinks, bool is_atomic, std::size_t first_safe_entry);
  void claim(const Tensor& result, const Sink& sink);
  void hand_to_parts(Builder& builder, const Tensor& join);

  const graph::NodeMap<int>& uses_;
  const Abilities& abilities_;
  Donations donations_;
  // The joins that lie in a join whose memory is donated.
  graph::NodeSet overwritten_;
  graph::NodeSet only_delivered_;
  graph::NodeMap<Wishes> wishes_;
  Deliveries early_, late_;
};

inline bool is_join(const Tensor& node) {
  return node->op == graph::Op::Concat || node->op == graph::Op::Pad;
}

}  // namespace steppe::lowering
