// Halves the passes over a tile, by running two arithmetic ops in one loop.
#pragma once

#include "cpu/steps/chain.h"

namespace steppe::cpu {

// The instructions, with each op whose result has one use folded into that use where a loop for
// the two exists. Every result keeps its bits.
std::vector<Chain::Instruction> pair_up(const std::vector<Chain::Value>& values,
                                        std::vector<Chain::Instruction> instructions);

}  // namespace steppe::cpu
