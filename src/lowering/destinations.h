// Decides where each value is computed, so that few have to be copied. It hands a graph's sinks
// back from its results to the kernels that make them. A *join* is a Concat or a Pad, and hands a
// part of its own sink to each operand.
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
  // The device's updates, loops and branches can work in an operand's memory, whatever its layout,
  // and it can undo an update.
  bool takes_donations = false;
  // A product may overwrite a variable, since the device does not run it after a failed check.
  bool can_skip_products = true;
  // The Scatters that cannot fail, since their indices are checked as soon as they exist.
  Tensors checked_scatters;
  // If set, allocates memory that is filled with zeros once, before all loops.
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
  // Where one node's value is wanted.
  struct Wishes {
    // Where the node's own kernel should store it. The first sink matters most.
    Sinks sinks;
    // For a join: how many of those sinks its operands fill directly, and the deliveries of the
    // operands that are not computed there.
    std::size_t filled = 0;
    Deliveries parts;
    // Whether a Dot's addend, or the base that an update adds to, is accumulated into the sink by
    // its own kernel. The node then leaves it out.
    bool drops_addend = false;
    // The deliveries of the node or of views of it, which are due as soon as it exists.
    Deliveries after;
  };

  Destinations(Builder& builder, const graph::Graph& graph, const std::vector<Tensors>& schedule,
               const graph::NodeMap<int>& uses, const Sinks& sinks, const Abilities& abilities);

  const Wishes& of(const Tensor& node) const;
  const Donations& donations() const { return donations_; }
  // Whether a view is used only as a result, and so needs no place until it is delivered.
  bool is_only_delivered(const Tensor& view) const {
    return only_delivered_.contains(graph::key(view));
  }
  // The deliveries that are due before the first step.
  const Deliveries& early() const { return early_; }
  // The deliveries that wait until all else has run, since what they overwrite is read until then.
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
