// Sliding windows, and the primitives that work over them.
#pragma once

#include <cstdint>
#include <vector>

#include "graph/node.h"

namespace steppe::prim {

// A view: (B..., S..., C...) gives (B..., O..., K..., C...), for O... windows of lengths K...
Tensor windows(const Tensor& x, const graph::Sliding& sliding);
// The transpose of windows: zeros of `shape`, with each window added at its place. Floats only;
// 16-bit ones are summed in float32.
Tensor add_windows(const Tensor& x, const graph::Sliding& sliding, const Shape& shape);

// (B..., O..., C...): for each window of `keys`, the element of `values` at its first maximum, or
// at its first NaN. Both are float32 or float64, and no gradient flows to the keys.
Tensor pick_at_max(const Tensor& keys, const Tensor& values, const graph::Sliding& sliding);
// The transpose of pick_at_max: zeros like `keys`, with the values added at the maxima.
Tensor add_at_max(const Tensor& keys, const Tensor& values, const graph::Sliding& sliding);

}  // namespace steppe::prim

namespace steppe::graph {

// Throws unless the node's windows fit `source`. Gives the shape of those windows.
Shape checked_windows(const Node& node, const Shape& source);
// Throws DTypeError unless the node's operands are all float32 or all float64.
void check_wide_floats(const Node& node);
// The splits along the axes before the sliding ones. Kernels vectorise along the axes after them,
// so those are left whole.
std::vector<Split> sliding_splits(const Node& node);

// Whether `x` is a Windows, or a view of one.
bool shows_windows(Tensor x);

// The element-wise product of two arrays of one shape, or the one array given.
Array multiplied(const Arrays& factors);

// Where the windows over an array in C order lie. The array is (items, sliding axes..., columns).
struct WindowGrid {
  WindowGrid(const Shape& source, const Sliding& sliding);

  std::int64_t items, item_size, columns;
  // A line is the windows along the last sliding axis.
  std::int64_t line_length, window_stride;
  // From the start of an item, and from the start of a window.
  Shape line_offsets;
  Shape element_offsets;
};

}  // namespace steppe::graph
