// What the views share: the primitives that only rearrange one operand.
#pragma once

#include <optional>

#include "graph/layout.h"

namespace steppe::graph {

// The layout of a view node over its operand's. Null only for a Reshape that needs a copy.
std::optional<Layout> view_layout(const Node& view, const Layout& operand);

// The plain kernel of every view.
void view_reference(const Node& node, const Arrays& inputs, const Array& out);

// Checks the start and step of a Slice or Pad that relate `inner` to `outer`.
void check_window(const Node& node, const Shape& inner, const Shape& outer);
std::vector<Split> window_splits(const Node& node);
std::vector<int> inverse_order(const std::vector<int>& order);

// Normalises a Slice or Pad that was read from a file. The shape rule ignores the start of an empty
// axis and the step along an axis of one element, but the compiler multiplies them, which could
// overflow.
void drop_idle_steps(const Shape& inner, Attributes& window);
Tensor with_axis_moved(const Tensor& x, int from, int to);

}  // namespace steppe::graph
