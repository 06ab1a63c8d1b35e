// Copies whose contiguous runs are shorter than a few vectors, such as an interleave, a flip of
// pairs, or a join of narrow parts. They are cut into items with the same layout, and each item is
// moved by the same vector shuffles.
#pragma once

#include <span>
#include <utility>

#include "cpu/builder.h"

namespace steppe::cpu {

// A source and a destination.
using Copy = std::pair<Place, Place>;

// Emits one step for several copies into one buffer, of which a later one may overwrite an earlier.
// Emits nothing, and returns false, if separate copies would be as fast.
bool emit_shuffle(Builder& builder, std::span<const Copy> copies);

}  // namespace steppe::cpu
