// Compiles a whole loop over small values into one piece of machine code, since starting a step for
// each op would take far longer than its arithmetic. The ordinary loop of steps is the fallback.
#pragma once

#include "cpu/builder.h"
#include "lowering/walk.h"

namespace steppe::cpu {

// Returns false, having emitted nothing, if the body is not small or no code can be generated.
bool emit_unrolled_loop(Builder& builder, const lowering::Control& control);

}  // namespace steppe::cpu
