// *Narrowing* is slice pushdown: where only a slice of an op's result is used, the op runs on just
// the slices of its operands that this needs. The op's splits say which those are. Both the
// compiler and the backward pass use it.
#pragma once

#include <optional>
#include <vector>

#include "graph/node.h"

namespace steppe::graph {

// Evenly spaced elements of a value, as a Slice takes them and a Pad places them.
struct Window {
  Shape start, step, shape;

  static Window whole(const Shape& shape);
  static Window of_slice(const Tensor& slice);
  static Window of_pad(const Tensor& pad);

  // Composes two windows: where `inner`, a window into this one's elements, lies in the whole
  // value.
  Window then(const Window& inner) const;
  // The inverse of `then`: where `other` lies within this window, which must contain it.
  Window locate(const Window& other) const;
  // A window with positive steps that contains both this one and `other`.
  Window around(const Window& other) const;

  bool operator==(const Window&) const = default;

  // Slices the window out of `x`.
  Tensor of(const Tensor& x) const;
  // Pads `x`, which has the window's shape, with zeros to `whole_shape`.
  Tensor placed(const Tensor& x, const Shape& whole_shape) const;
};

// A narrowed op: the part of its result that it computes, and the part that it needs of each
// operand.
struct PartOfOp {
  // It contains all that was wanted, and perhaps more.
  Window result;
  std::vector<Window> operands;
};

bool may_narrow(Op op);
// Narrows the node to the `wanted` part of its result. Null unless that saves at least half of the
// work or, with `by_any_share`, any of it.
std::optional<PartOfOp> narrowing(const Node& node, const Window& wanted,
                                  bool by_any_share = false);
// The attributes with which the op gives `narrowing.result`.
Attributes narrowed_attributes(const Node& node, const PartOfOp& narrowing);

}  // namespace steppe::graph
