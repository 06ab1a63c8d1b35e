// The steps of loops, branches and row blocks.
#pragma once

#include "gpu/builder.h"
#include "lowering/walk.h"

namespace steppe::gpu {

// The first is also for a While. `expand` has made carries of a Scan's sums.
void emit_loop(Builder& builder, const lowering::Control& control);
void emit_cond(Builder& builder, const lowering::Control& control);
void emit_row_blocks(Builder& builder, const lowering::Control& control);

}  // namespace steppe::gpu
