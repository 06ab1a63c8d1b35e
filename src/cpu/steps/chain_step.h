// The step that runs a chain.
#pragma once

#include "cpu/steps/chain.h"

namespace steppe::cpu {

// Enough to amortise the start of a loop, and few enough, at 4 KB of float32, that a chain's live
// values fit in L1. An estimate.
inline constexpr std::int64_t kTileElements = 1024;

// Whether rows are so short, and leave so many lanes empty, that every loop should treat a tile as
// one long row. For an input that `repeats_a_row`, the step arranges that itself.
bool has_ragged_rows(const Shape& shape);
bool repeats_a_row(const Place& place);

// `shape` is (outer axes..., rows, columns). Columns must be adjacent or broadcast in every place
// that is not merely copied. The last `inner` of the outer axes vary faster in memory than the
// rows.
void emit_chain_step(Builder& builder, const Shape& shape, int inner,
                     const std::vector<Chain::Value>& values,
                     const std::vector<Chain::Instruction>& instructions, const std::string& text);

}  // namespace steppe::cpu
