// Moves the block of a SliceAt or an UpdateSlice.
#pragma once

#include "cpu/builder.h"

namespace steppe::cpu {

enum class BlockMode : std::uint8_t { Read, Write, Add };

// Moves between `part` and the node's block within `whole`. The block's offsets are the last of
// `inputs`.
void emit_block_move(Builder& builder, const graph::Node& node, const Places& inputs,
                     const Place& whole, const Place& part, BlockMode mode);

}  // namespace steppe::cpu
