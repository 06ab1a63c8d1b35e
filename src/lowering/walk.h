// Lowers one graph, entry by entry of its schedule. Walk handles views, joins, the sinks of
// results, and the operands of loops and branches. Each device derives from it, and adds fusion and
// kernels.
#pragma once

#include "lowering/destinations.h"

namespace steppe::lowering {

// A Scan, While, Cond or RowBlocks that is being lowered. Once it is wired, its carries and sums
// hold their first values. Only the sums of RowBlocks are left for the device to clear.
struct Control {
  const graph::Node& node;
  Places inputs;
  // Where the node's results are built: in their own sinks where those suit, and otherwise in new
  // memory.
  Sinks results;
  // The parameters and sinks that a body is lowered with, one scope deeper. One step of a stack and
  // one block of rows have a Move for that scope. A block has the size of the first body's, and its
  // Move is that of one row.
  Places parameters;
  Sinks sinks;

  // Such as "scan over 300 steps", for a loop's line in the dump.
  std::string title() const;
  // Gives the places of a block of rows the shapes that this body has for them.
  void fit_to(const graph::Graph& body);
  // Lowers a body in the current scope, as it is wired.
  void lower_body(Builder& builder, int body) const;
  // Lowers both branches of a Cond, in a scope of their own.
  std::array<Block, 2> lower_branches(Builder& builder) const;
};

class Walk {
 public:
  // Each entry of the schedule is a group of nodes that share a kernel, or one node. The schedule
  // may leave out nodes that compute nothing. All arguments must outlive the walk.
  Walk(Builder& builder, const graph::Graph& graph, const std::vector<Tensors>& schedule,
       const Sinks& sinks, Abilities abilities);
  virtual ~Walk() = default;

  void run(const Places& parameters);

 protected:
  // Emits an entry that is no view, join or control, and settles what it stores.
  virtual void emit_entry(const Tensors& entry) = 0;
  // Lets the device emit the node and its bodies in one piece, and returns whether it did. Nothing
  // is wired yet: only `inputs` and `results` are set. The device may replace the places of the
  // results.
  virtual bool emit_whole(Control& /*control*/) { return false; }
  virtual void emit_control(Control& control) = 0;
  // Whether a control node's bodies can build its result number `index` in the sink.
  virtual bool can_build_in(const Sink& /*sink*/, const graph::Node& /*control*/,
                            int /*index*/) const {
    return true;
  }
  // Whether a view's operand had better be put in C order first.
  virtual bool should_gather(const Tensor& /*view*/, const Place& /*operand*/) const {
    return false;
  }
  // Copies a variable's value to the place of its next value. The two may be the same memory at run
  // time.
  virtual void emit_copy_unless_same(const Place& from, const Place& to) {
    builder_.emit_delivery(from, {to});
  }
  // Keeps what an UpdateSlice is about to overwrite, to put it back if a later step fails.
  virtual void prepare_undo(const Tensor& /*update*/) {}
  virtual void after_entry(const Tensors& /*entry*/) {}

  const Place& place_of(const Tensor& value);
  const Destinations::Wishes& wishes_of(const Tensor& node) const { return destinations_.of(node); }
  // The node's first sink, or null.
  const Sink* sink_of(const Tensor& node) const;
  // The node's first sink, or else the place of the operand that an update takes over.
  std::optional<Sink> sink_or_donation_of(const Tensor& node);
  int uses_of(const Tensor& node) const { return uses_.at(graph::key(node)); }
  const Abilities& abilities() const { return abilities_; }
  // Notes where a node has been computed, and delivers it to its sinks from `first` on.
  void settle(const Tensor& node, Place place, std::size_t first = 0);

 private:
  const Place& note(const Tensor& node, Place place);
  const Place& locate(const Tensor& value);
  void accept_donations(const Tensor& node);
  void rejoin(const Tensor& concat);
  void deliver(const Place& from, const Sink& to);
  void deliver(const Deliveries& deliveries);
  void deliver(std::vector<std::pair<Place, Sink>> copies);
  void deliver_late();
  void lower_entry(const Tensors& entry);

  // These are in control.cpp.
  void lower_control(const Tensor& node);
  std::optional<Sink> donated_sink(const Tensor& node, int index);
  Sink sink_of_result(const Tensor& node, int index);
  Place moving(Place part, std::int64_t stride) const;
  void wire(Control& control);
  void wire_scan(Control& control);
  void wire_row_blocks(Control& control);

  Builder& builder_;
  const graph::Graph& graph_;
  const std::vector<Tensors>& schedule_;
  const Sinks& sinks_;
  const Abilities abilities_;
  const Tensors nodes_;
  const graph::NodeMap<int> uses_;
  const Destinations destinations_;
  graph::NodeMap<Place> places_;
  // Copies of the views whose own memory has been overwritten.
  graph::NodeMap<Place> saved_;
  graph::NodeMap<Tensors> results_of_;
};

}  // namespace steppe::lowering
