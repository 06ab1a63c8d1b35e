// Helpers for views and stacks, which the rules and the passes share.
#pragma once

#include <cstddef>
#include <cstdint>

#include "graph/node.h"

namespace steppe::compile {

// An op on more elements than this repays its own start, so it is not packed with others.
inline constexpr std::int64_t kMostPackedElements = 1024;

// For a Broadcast, its source at the same rank, with length 1 along the axes that are repeated. Any
// other value is returned as it is.
Tensor unrepeated(const Tensor& x);
const Tensor& under_reshapes(const Tensor& x);
// `x` with `count` axes from `from` on moved, so that they start at `to`.
Tensor with_axes_moved(const Tensor& x, int from, int to, int count = 1);
Shape with_one_at(Shape shape, int axis);
// The same value, which lowering will copy into C order at this point unless it lies so already.
// `simplify` would undo it.
Tensor flattened_and_restored(const Tensor& x);

// The position in C order at which a slice starts in its source, or -1 for any other value.
std::int64_t place_in_source(const Tensor& value);
// How many of the parts from `first` on are evenly spaced slices of one value, ignoring reshapes.
// At least 1.
std::size_t run_length(const Tensors& parts, std::size_t first);
// Stacks parts of one spec along a new first axis. Evenly spaced slices among them become one view.
Tensor stacked(const Tensors& parts);

}  // namespace steppe::compile
