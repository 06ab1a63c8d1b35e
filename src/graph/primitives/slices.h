// What SliceAt and UpdateSlice share: a block within their first operand.
#pragma once

#include <algorithm>

#include "graph/prim.h"
#include "graph/primitives/views.h"

namespace steppe::graph {

// The offsets are the last of `inputs`.
prim::Corner corner_of(const Attributes& attributes, const Tensors& inputs);
const Shape& block_shape(const Node& node);
// The shape of the region that the block may cover for any offsets, from its `start` on.
Shape reach_of_block(const Node& node);

// Where a node's block lies within a layout of its first operand.
struct BlockWindow {
  BlockWindow(const Node& node, const Layout& whole);

  // An axis whose start is known only at run time.
  struct Shift {
    std::int64_t stride;
    std::int64_t most;

    std::int64_t by(std::int64_t offset) const {
      return std::clamp<std::int64_t>(offset, 0, most) * stride;
    }
  };

  // The block's layout when all run-time starts are 0.
  Layout layout;
  std::vector<Shift> shifts;
};

}  // namespace steppe::graph
