// A convolution, or one of its two gradients, as one node. Only a GPU's pass makes it, so that one
// kernel can implement it. Everywhere else a convolution is a product with a view of sliding
// windows.
#pragma once

#include <array>
#include <cstdint>

#include "graph/node.h"

namespace steppe::graph {

// Three arrays, each of which can be made from the other two:
//   images  (batch, positions..., groups * channels)
//   filters (groups * filters of a group, window..., channels)
//   outputs (batch, windows..., groups * filters of a group)
// The node's operands are those two, in this order.
struct Convolution {
  enum Part : std::uint8_t { kImages, kFilters, kOutputs };

  Part made = kOutputs;
  std::array<TensorSpec, 3> parts;
  Shape strides, dilations;
  // The zeros before the images along each axis. As many follow them as the windows reach.
  Shape padding;

  static Convolution of(const Node& node);
  Tensor record(const Tensor& first, const Tensor& second) const;

  int rank() const { return static_cast<int>(strides.size()); }
  const Shape& shape(Part part) const { return parts[part].shape; }
  DType operand_dtype() const { return parts[made == kImages ? kFilters : kImages].dtype; }
  std::int64_t groups() const { return shape(kImages).back() / shape(kFilters).back(); }
  std::int64_t flops() const;
  bool operator==(const Convolution&) const = default;
};

}  // namespace steppe::graph
