// Copies whose runs of adjacent elements are shorter than a few vectors, such as an interleave, a
// flip of pairs, or a join of narrow parts. They go item by item, with the same shuffles for each.
#pragma once

#include <span>
#include <utility>

#include "cpu/builder.h"

namespace steppe::cpu {

// From one place to another.
using Copy = std::pair<Place, Place>;

// One step for copies into one buffer from others, of which a later one may overwrite an earlier.
// Emits nothing, and returns false, if each copy by itself is as fast.
bool emit_shuffle(Builder& builder, std::span<const Copy> copies);

}  // namespace steppe::cpu
