// Where a view finds its elements.
#pragma once

#include <cstdint>
#include <optional>

#include "graph/node.h"

namespace steppe::graph {

// Element `index` is at offset + sum(index * strides), counted in elements.
struct Layout {
  Shape shape;
  Shape strides;
  std::int64_t offset = 0;

  static Layout c_order(const Shape& shape) { return {shape, c_order_strides(shape)}; }
  bool is_c_order() const;
  // The number of elements, where those that a broadcast or overlapping windows repeat count once.
  // It is an upper bound.
  std::int64_t distinct_elements() const;

  Layout transposed(const std::vector<int>& order) const;
  Layout window(const Shape& start, const Shape& step, const Shape& window_shape) const;
  Layout along(int axis, std::int64_t start, std::int64_t count) const;
  // The layout of sliding windows. Each sliding axis then counts windows, and the windows' own axes
  // follow the sliding ones.
  Layout slid(const Sliding& sliding) const;
  // Null where the elements would have to move.
  std::optional<Layout> reshaped(const Shape& new_shape) const;
  // True if both name the same elements in the same order.
  bool operator==(const Layout& other) const;
};

// Such as "+64(32, 128)/(512, 1)", without the offset and strides that C order would have.
std::string describe(const Layout& layout);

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
