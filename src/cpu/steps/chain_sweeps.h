// Groups a chain's instructions into as few sweeps over a tile as it can.
#pragma once

#include "cpu/jit/fused_loop.h"
#include "cpu/steps/chain.h"

namespace steppe::cpu {

// A precompiled loop, a generated one, or with neither a sum.
struct Sweep {
  graph::TileLoop loop = nullptr;
  std::shared_ptr<const jit::FusedLoop> fused;
  // Values. In this order they are the operands of a generated loop.
  std::vector<int> inputs, outputs;
};

// How a value lies in a tile.
struct InTile {
  std::int64_t column_stride = 1;
  // Whether its rows are short and do not follow one another. That slows all that shares its loop.
  bool has_short_rows = false;
};

std::vector<Sweep> sweeps_of(const std::vector<Chain::Value>& values,
                             const std::vector<InTile>& in_tile,
                             const std::vector<Chain::Instruction>& instructions);

}  // namespace steppe::cpu
