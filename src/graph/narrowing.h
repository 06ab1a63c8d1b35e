// Which part of its operands an op needs for a part of its result. It follows from the splits.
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

  // Where `inner`, a window of these elements, lies in the whole.
  Window then(const Window& inner) const;
  // The inverse of that. All of `other` must lie in this one.
  Window locate(const Window& other) const;
  // An ascending window that holds both.
  Window around(const Window& other) const;

  bool operator==(const Window&) const = default;

  Tensor of(const Tensor& x) const;
  Tensor placed(const Tensor& x, const Shape& whole_shape) const;
};

// What an op computes, and what it needs for that.
struct PartOfOp {
  // It holds all that was wanted.
  Window result;
  std::vector<Window> operands;
};

bool may_narrow(Op op);
// Null unless it spares half of the work or, with `by_any_share`, some of it.
std::optional<PartOfOp> narrowing(const Node& node, const Window& wanted,
                                  bool by_any_share = false);
// The attributes with which the op gives `narrowing.result`.
Attributes narrowed_attributes(const Node& node, const PartOfOp& narrowing);

}  // namespace steppe::graph
