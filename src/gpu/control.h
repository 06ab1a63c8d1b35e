// The steps of loops, branches and row blocks.
#pragma once

#include "gpu/builder.h"
#include "lowering/walk.h"

namespace steppe::gpu {

// `emit_loop` takes a Scan or a While. The `expand` pass has already turned their sums into
// carries.
void emit_loop(Builder& builder, const lowering::Control& control);
void emit_cond(Builder& builder, const lowering::Control& control);
void emit_row_blocks(Builder& builder, const lowering::Control& control);

}  // namespace steppe::gpu
