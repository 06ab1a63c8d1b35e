// Follows values through views, updates, loops and branches to the memory that they lie in, or
// would lie in if each update were made in place.
#pragma once

#include <optional>

#include "graph/traverse.h"
#include "lowering/place.h"

namespace steppe::lowering {

// The node that `value` is, or is a view of.
Tensor under_views(Tensor value);

// Without those of length 1.
Shape long_axes(Shape shape);
Box whole_box(const Shape& shape);
bool overlap(const Box& a, const Box& b);
bool contains(const Box& outer, const Box& inner);
// The box within `whole`, with the axes of `shape`, unless its strides do not allow those.
std::optional<Place> part_of_place(const Place& whole, const Box& box, const Shape& shape);

// A value's elements lie within this box of `owner`.
struct Alias {
  Tensor owner;
  Box box;
  // Whether they are all of the box's, in C order.
  bool in_order = true;
  // Whether two of them may be the same element.
  bool repeats = false;
  // Whether an update has made them.
  bool updated = false;

  static Alias of_owner(const Tensor& value) { return {value, whole_box(value.shape())}; }
  // That of a box within this value, which has `shape`.
  Alias part(const Shape& shape, const Box& inner) const;
};

// A result that can be made in the memory of an operand: a box of that, of which it writes a part.
struct Takeover {
  int result;
  int operand;
  Box box;
  Box written;
};

// Those of an update, or of a loop or branch whose bodies update an operand.
std::vector<Takeover> takeovers_of(const graph::Node& node);

// The parts of an operand that a node reads. Only a body can tell that they are less than all.
std::vector<Box> parts_read(const graph::Node& node, int operand);

class Aliases {
 public:
  // A value that is no view and has not been given one owns its memory.
  Alias of(const Tensor& value) const;
  bool is_guest(const Tensor& value) const { return guests_.contains(graph::key(value)); }

  void take_over(const Tensor& result, const Tensor& operand, const Box& box);
  // Whether a Concat only puts updated parts of one owner back side by side. If so, it is noted.
  bool rejoin(const Tensor& concat);

 private:
  graph::NodeMap<Alias> guests_;
};

}  // namespace steppe::lowering
