// The plain loops of the element-wise primitives. They take every dtype and every stride.
#pragma once

#include "graph/node.h"
#include "graph/tile.h"

namespace steppe::graph {

// `dtype` is that of the operands, a Select's condition aside. Null if the op does not take it.
TileLoop plain_loop(Op op, DType dtype);
TileLoop plain_cast(DType from, DType to);
TileLoop plain_loop(const Node& node);

}  // namespace steppe::graph
