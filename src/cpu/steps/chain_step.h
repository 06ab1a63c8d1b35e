// The step that runs a chain.
#pragma once

#include "cpu/steps/chain.h"

namespace steppe::cpu {

// Enough to hide a loop's start, and few enough that a chain's live values fit in L1.
inline constexpr std::int64_t kTileElements = 1024;

// Whether rows are so short, and leave so many lanes empty, that every loop should take a tile as
// one long row. The step sees to that for an input that is the same row throughout.
bool has_ragged_rows(const Shape& shape);
bool repeats_a_row(const Place& place);

// `shape` is (outer axes..., rows, columns). Columns are adjacent or repeated in every place that
// is not only copied. The last `inner` of the outer axes come after the rows in memory.
void emit_chain_step(Builder& builder, const Shape& shape, int inner,
                     const std::vector<Chain::Value>& values,
                     const std::vector<Chain::Instruction>& instructions, const std::string& text);

}  // namespace steppe::cpu
