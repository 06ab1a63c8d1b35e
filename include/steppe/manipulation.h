// Rearranging, joining, splitting and padding tensors.
#pragma once

#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

#include "steppe/operand.h"

namespace steppe {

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

// Without an axis, joins the flattened parts.
Tensor concatenate(const Tensors& parts, std::optional<int> axis = 0);
Tensor stack(const Tensors& parts, int axis = 0);
// Into equal parts.
Tensors split(const Tensor& x, std::int64_t sections, int axis = 0);
// Before each of these positions.
Tensors split_at(const Tensor& x, const std::vector<std::int64_t>& positions, int axis = 0);
Tensors unstack(const Tensor& x, int axis = 0);

// Without axes, rolls the flattened tensor. One shift or one axis serves for all.
Tensor roll(const Tensor& x, const std::vector<std::int64_t>& shifts,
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
// The diagonal becomes the last axis.
Tensor diagonal(const Tensor& x, std::int64_t offset = 0, int axis1 = 0, int axis2 = 1);
Tensor trace(const Tensor& x, std::int64_t offset = 0, int axis1 = 0, int axis2 = 1);

}  // namespace steppe
