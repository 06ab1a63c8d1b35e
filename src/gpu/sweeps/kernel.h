// The kernel of a sweep.
#pragma once

#include "gpu/builder.h"
#include "gpu/sweeps/sweep.h"
#include "lowering/walk.h"

namespace steppe::gpu {

// For a composite named kSweep.
void emit_sweep(Builder& builder, const lowering::Control& control);

}  // namespace steppe::gpu
