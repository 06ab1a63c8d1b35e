// Halves the passes over a tile, by running two arithmetic ops in one loop.
#pragma once

#include "cpu/steps/chain.h"

namespace steppe::cpu {

// Merges each op whose result has a single use into that use, if there is a loop for the pair.
// Every result keeps its bits.
std::vector<Chain::Instruction> pair_up(const std::vector<Chain::Value>& values,
                                        std::vector<Chain::Instruction> instructions);

}  // namespace steppe::cpu
