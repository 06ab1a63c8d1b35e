// Strided layouts: where the elements of an array, or of a view of one, lie in memory.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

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

}  // namespace steppe::graph
