// Picking elements out and putting them in. An index held in a tensor is checked when a result is
// read, and raises IndexError there; nothing is clamped.
#pragma once

#include <cstdint>
#include <optional>
#include <variant>
#include <vector>

#include "steppe/operand.h"

namespace steppe {

// Python's start:stop:step.
struct Slice {
  std::optional<std::int64_t> start;
  std::optional<std::int64_t> stop;
  std::int64_t step = 1;
};
struct NewAxis {};
struct Ellipsis {};
using Index = std::variant<std::int64_t, Slice, NewAxis, Ellipsis, Tensor>;

// NumPy's x[...], basic and advanced. A boolean mask is read, as it decides the result's shape.
Tensor getitem(const Tensor& x, const std::vector<Index>& indices);
// The positions of the non-zero elements, as one int64 vector for each axis. Reads `x`.
Tensors nonzero(const Tensor& x);

// Without an axis, these index the flattened tensor.
Tensor take(const Tensor& x, const Tensor& indices, std::optional<int> axis = {});
Tensor take_along_axis(const Tensor& x, const Tensor& indices, std::optional<int> axis = -1);

// The block of `shape` at `starts`, which are integers or integer scalars and count from the end
// if negative. After a start that is a number, a length of -1 means all the rest.
Tensor slice(const Tensor& x, const std::vector<Operand>& starts, const Shape& shape);
// `x` with that block replaced.
Tensor slice_update(const Tensor& x, const std::vector<Operand>& starts, const Tensor& block);

enum class Combine : std::uint8_t { Replace, Add, Multiply, Max, Min };
// Each vector along the last axis of `indices` addresses the leading axes of `x`. Where several
// replace one element, the last wins.
Tensor scatter_update(const Tensor& x, const Tensor& indices, const Operand& updates,
                      Combine combine = Combine::Replace);
// Zeros of `shape`, with `values` added at `indices`.
Tensor scatter(const Tensor& indices, const Tensor& values, const Shape& shape);

// Rows whose id is negative are left out. Without `segments`, the ids are read to count them.
Tensor segment_sum(const Tensor& data, const Tensor& ids,
                   std::optional<std::int64_t> segments = {});
// An empty segment gives the dtype's lowest value.
Tensor segment_max(const Tensor& data, const Tensor& ids,
                   std::optional<std::int64_t> segments = {});
// An empty segment gives the dtype's highest value.
Tensor segment_min(const Tensor& data, const Tensor& ids,
                   std::optional<std::int64_t> segments = {});
Tensor segment_prod(const Tensor& data, const Tensor& ids,
                    std::optional<std::int64_t> segments = {});
// Counts along the last axis. Without `length`, `x` is read to find it.
Tensor bincount(const Tensor& x, const std::optional<Tensor>& weights = {},
                std::int64_t minlength = 0, std::optional<std::int64_t> length = {});
// A label outside [0, classes) gives zeros.
Tensor one_hot(const Tensor& labels, std::int64_t classes, int axis = -1,
               DType dtype = DType::Float32);

}  // namespace steppe
