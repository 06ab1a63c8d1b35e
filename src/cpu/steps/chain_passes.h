// Groups a chain's instructions into as few passes over a tile as possible.
#pragma once

#include "cpu/jit/fused_loop.h"
#include "cpu/steps/chain.h"

namespace steppe::cpu {

// One pass over a tile: a precompiled `loop`, a `fused` one that was generated, or, if both are
// null, a sum.
struct TilePass {
  graph::TileLoop loop = nullptr;
  std::shared_ptr<const jit::FusedLoop> fused;
  // Numbers of values. A generated loop takes its operands in this order.
  std::vector<int> inputs, outputs;
};

// How a value is laid out within a tile.
struct InTile {
  std::int64_t column_stride = 1;
  // Whether its rows are short and not contiguous, which slows every op that shares its loop.
  bool has_short_rows = false;
};

std::vector<TilePass> tile_passes_of(const std::vector<Chain::Value>& values,
                                     const std::vector<InTile>& in_tile,
                                     const std::vector<Chain::Instruction>& instructions);

}  // namespace steppe::cpu
