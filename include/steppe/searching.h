// Searching sorted values, and sets. NaN sorts last, and positions are int64.
#pragma once

#include <cstdint>
#include <optional>

#include "steppe/operand.h"

namespace steppe {

// Where each value would go in an ascending vector: before its equals, or if `right` after them.
Tensor searchsorted(const Tensor& sorted, const Operand& values, bool right = false);
// The bin of each element, between ascending or descending edges. A bin includes its lower edge, or
// if `right` its upper one.
Tensor digitize(const Operand& x, const Tensor& edges, bool right = false);
Tensor isin(const Operand& x, const Tensor& candidates);
// The positions that sort the axis, which partition it about any element.
Tensor argpartition(const Tensor& x, std::int64_t kth, std::optional<int> axis = -1);
// The coordinates of C-order positions in `shape`. One outside it raises IndexError.
Tensors unravel_index(const Tensor& positions, const Shape& shape);

struct UniqueOptions {
  // Compares the slices along this axis, and not single elements.
  std::optional<int> axis;
  // How many results to give, cutting them off or filling up. Without it, the operand is read.
  std::optional<std::int64_t> size;
  Operand fill_value = false;
  bool equal_nan = true;
};

struct Unique {
  // Ascending.
  Tensor values;
  // The position of each value's first occurrence. Entries that only fill up to `size` repeat the
  // first entry.
  Tensor index;
  // The position in `values` of each element or slice.
  Tensor inverse;
  Tensor counts;
};

Unique unique(const Tensor& x, const UniqueOptions& options = {});

}  // namespace steppe
