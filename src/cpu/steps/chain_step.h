// The step that runs a chain.
#pragma once

#include "cpu/steps/chain.h"

namespace steppe::cpu {

// Enough to hide a loop's start, and few enough that a chain's live values fit in L1.
inline constexpr std::int64_t kTileElements = 1024;

// `shape` is (outer axes..., rows, columns). Columns are adjacent or repeated in every place.
void emit_chain_step(Builder& builder, const Shape& shape, const std::vector<Chain::Value>& values,
                     const std::vector<Chain::Instruction>& instructions, const std::string& text);

}  // namespace steppe::cpu
