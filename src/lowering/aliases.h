// Follows values through views, updates, loops and branches to the memory that they lie in, or
// would lie in if each update were made in place. A value that has memory of its own is an *owner*.
// A value that is computed in an owner's memory is a *guest*.
#pragma once

#include <optional>

#include "graph/traverse.h"
#include "lowering/place.h"

namespace steppe::lowering {

// The node that `value` is, or is a view of.
Tensor under_views(Tensor value);

// The shape without its axes of length 1.
Shape long_axes(Shape shape);
Box whole_box(const Shape& shape);
bool overlap(const Box& a, const Box& b);
bool contains(const Box& outer, const Box& inner);
// The place of the box within `whole`, reshaped to `shape`. Null if the strides do not allow that.
std::optional<Place> part_of_place(const Place& whole, const Box& box, const Shape& shape);

// A value's elements lie within this box of `owner`.
struct Alias {
  Tensor owner;
  Box box;
  // Whether the elements are exactly those of the box, in C order.
  bool in_order = true;
  // Whether two of them may be the same element.
  bool repeats = false;
  // Whether an update has made them.
  bool updated = false;

  static Alias of_owner(const Tensor& value) { return {value, whole_box(value.shape())}; }
  // The alias of the box `inner` within this value, which has `shape`.
  Alias part(const Shape& shape, const Box& inner) const;
};

// A result that can be computed in an operand's memory. It then occupies `box` of that operand, and
// changes only the part `written`.
struct Takeover {
  int result;
  int operand;
  Box box;
  Box written;
};

// The possible takeovers of an update, or of a loop or branch whose bodies update an operand.
std::vector<Takeover> takeovers_of(const graph::Node& node);

// The parts of an operand that a node reads. That is all of it, unless the node's bodies use only
// slices.
std::vector<Box> parts_read(const graph::Node& node, int operand);

class Aliases {
 public:
  // A value that is neither a view nor a guest is its own owner.
  Alias of(const Tensor& value) const;
  bool is_guest(const Tensor& value) const { return guests_.contains(graph::key(value)); }

  void take_over(const Tensor& result, const Tensor& operand, const Box& box);
  // Whether a Concat only puts updated parts of one owner back side by side. If so, it is noted.
  bool rejoin(const Tensor& concat);

 private:
  graph::NodeMap<Alias> guests_;
};

}  // namespace steppe::lowering
