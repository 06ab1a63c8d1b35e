// Unrolls the ops that take positions from a tensor. A lookup loads through an offset pointer, and
// an update selects between the old elements and the new ones.
#pragma once

#include "cpu/unrolled/small_value.h"

namespace steppe::cpu::unrolled {

// For Gather, Scatter, CheckIndex, SliceAt and UpdateSlice. Returns nothing if the op has too many
// indices, or a form that is left to its ordinary step.
std::optional<SmallValue> unroll_lookup(Lanes& lanes, const graph::Node& node,
                                        const SmallValues& inputs);

}  // namespace steppe::cpu::unrolled
