// Rearranging, joining, splitting and padding tensors.
#pragma once

#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

#include "steppe/operand.h"

namespace steppe {

// The same value as a new tensor, which a tape tells apart from `x`. It costs nothing in the
// program. An op that changes nothing, such as a reshape to the same shape, gives such a copy of a
// float too.
Tensor copy(const Tensor& x);

// One length may be -1, and is then inferred.
Tensor reshape(const Tensor& x, const Shape& shape);
Tensor ravel(const Tensor& x);
// By default, reverses the axes.
Tensor transpose(const Tensor& x, const Axes& order = {});
Tensor swapaxes(const Tensor& x, int first, int second);
Tensor moveaxis(const Tensor& x, const std::vector<int>& sources,
                const std::vector<int>& destinations);
Tensor expand_dims(const Tensor& x, const std::vector<int>& axes);
Tensor squeeze(const Tensor& x, const Axes& axes = {});
Tensor broadcast_to(const Tensor& x, const Shape& shape);
Tensor flip(const Tensor& x, const Axes& axes = {});
Tensor fliplr(const Tensor& x);
Tensor flipud(const Tensor& x);
// `turns` quarter turns, from the first of two axes towards the second.
Tensor rot90(const Tensor& x, std::int64_t turns = 1, const std::vector<int>& axes = {0, 1});
// Each flattened tensor along an axis of its own, repeated along the others. `cartesian` swaps the
// first two axes, as NumPy's indexing "xy" does.
Tensors meshgrid(const Tensors& coordinates, bool cartesian = true);

// Without an axis, joins the flattened parts.
Tensor concatenate(const Tensors& parts, std::optional<int> axis = 0);
Tensor stack(const Tensors& parts, int axis = 0);
// Along axis 1, 0, 2 and 1, after giving parts of too low a rank the axes that NumPy does.
Tensor hstack(const Tensors& parts);
Tensor vstack(const Tensors& parts);
Tensor dstack(const Tensors& parts);
Tensor column_stack(const Tensors& parts);
// Into equal parts.
Tensors split(const Tensor& x, std::int64_t sections, int axis = 0);
// Into parts that differ in length by at most 1, the longer ones first.
Tensors array_split(const Tensor& x, std::int64_t sections, int axis = 0);
// Before each of these positions.
Tensors split_at(const Tensor& x, const std::vector<std::int64_t>& positions, int axis = 0);
Tensors unstack(const Tensor& x, int axis = 0);

// Without axes, rolls the flattened tensor. One shift or one axis serves for all.
Tensor roll(const Tensor& x, const std::vector<std::int64_t>& shifts,
            const std::optional<std::vector<int>>& axes = {});
// The same, by an integer scalar or vector that need not be known until the program runs.
Tensor roll_by(const Tensor& x, const Tensor& shifts,
               const std::optional<std::vector<int>>& axes = {});
Tensor tile(const Tensor& x, const std::vector<std::int64_t>& repeats);
// `repeats` has one count for all the elements along the axis, or one for each.
Tensor repeat(const Tensor& x, const std::vector<std::int64_t>& repeats,
              std::optional<int> axis = {});

enum class PadMode : std::uint8_t { Constant, Edge, Reflect, Symmetric, Wrap };
// (before, after) for each axis, or one pair for all.
using PadWidths = std::vector<std::pair<std::int64_t, std::int64_t>>;
Tensor pad(const Tensor& x, const PadWidths& widths, PadMode mode = PadMode::Constant,
           const Operand& value = 0);

// A matrix's diagonal, or the matrix that has a vector as its diagonal.
Tensor diag(const Tensor& x, std::int64_t k = 0);
Tensor diagflat(const Tensor& x, std::int64_t k = 0);
// The diagonal becomes the last axis.
Tensor diagonal(const Tensor& x, std::int64_t offset = 0, int axis1 = 0, int axis2 = 1);
Tensor trace(const Tensor& x, std::int64_t offset = 0, int axis1 = 0, int axis2 = 1);

}  // namespace steppe
