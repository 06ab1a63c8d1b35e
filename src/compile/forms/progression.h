// Whole numbers at even steps, such as `arange` and arithmetic on it give.
#pragma once

#include <cstdint>
#include <optional>

#include "graph/node.h"

namespace steppe::compile {

// Element i along the axis is first + i * step. One repeated number has no axis, and step 0.
struct Progression {
  std::int64_t first = 0;
  std::int64_t step = 0;
  int axis = -1;

  std::int64_t count(const Tensor& x) const { return axis < 0 ? 1 : x.shape()[axis]; }
  std::int64_t last(const Tensor& x) const { return first + (count(x) - 1) * step; }
};

// Null unless the ops that make `x` show it to be a progression.
std::optional<Progression> progression_of(const Tensor& x);

// The axis of `to` that an axis of `from` becomes in a reshape, or -1.
int axis_after_reshape(const Shape& from, const Shape& to, int axis);

}  // namespace steppe::compile
