// The part of manipulation.h that builds a new tensor from pieces.
#include <algorithm>
#include <cmath>

#include "graph/general_forms.h"
#include "ops/common.h"
#include "steppe/creation.h"
#include "steppe/indexing.h"
#include "steppe/manipulation.h"
#include "steppe/math.h"
#include "steppe/reduction.h"

namespace steppe {

using namespace ops;

namespace {

std::int64_t floor_mod(std::int64_t value, std::int64_t period) {
  return (value % period + period) % period;
}

Tensor take_positions(const Tensor& x, const std::vector<std::int64_t>& positions, int axis) {
  return take(x, Tensor::from_vector(positions, {std::ssize(positions)}), axis);
}

// Lengthens `axis` by `count` copies: of the whole axis, or of each element in turn.
Tensor copies_along(const Tensor& x, int axis, std::int64_t count, bool of_each_element) {
  if (count < 0) fail<ValueError>("a count must not be negative, but is ", count);
  // The count of `tile` is often a size, such as the batch's, so a general form keeps the op even
  // for 1.
  if (count == 1 && (of_each_element || !graph::wants_general_forms)) return unchanged(x);
  const int inserted = of_each_element ? axis + 1 : axis;
  const Tensor single = expand_dims(x, {inserted});
  const Tensor copies = broadcast_to(single, with_length(single.shape(), inserted, count));
  return prim::reshape(copies, with_length(x.shape(), axis, x.shape()[axis] * count));
}

// The element that a position outside [0, length) shows.
std::int64_t padded_source(std::int64_t position, std::int64_t length, PadMode mode) {
  if (mode == PadMode::Wrap) return floor_mod(position, length);
  if (mode == PadMode::Edge || length == 1)
    return std::clamp<std::int64_t>(position, 0, length - 1);
  const std::int64_t repeated_edge = mode == PadMode::Symmetric ? 1 : 0;
  const std::int64_t period = 2 * (length - 1 + repeated_edge);
  const std::int64_t phase = floor_mod(position, period);
  return phase < length ? phase : period - phase - repeated_edge;
}

// The same as a formula, for a graph that must serve all lengths.
Tensor padded_sources(const Tensor& positions, std::int64_t length, PadMode mode) {
  if (mode == PadMode::Wrap) return remainder(positions, length);
  if (mode == PadMode::Edge) return minimum(maximum(positions, 0), length - 1);
  const std::int64_t repeated_edge = mode == PadMode::Symmetric ? 1 : 0;
  const std::int64_t period = std::max<std::int64_t>(2 * (length - 1 + repeated_edge), 1);
  const Tensor phase = remainder(positions, period);
  return minimum(phase, period - repeated_edge - phase);
}

}  // namespace

Tensor concatenate(const Tensors& parts, std::optional<int> axis) {
  const OpName name("concatenate");
  if (parts.empty()) fail<ValueError>("needs at least one tensor");
  const DType dtype = result_type({parts.begin(), parts.end()});
  const auto [first, along] = axis_or_flat(parts[0], axis);
  Tensors converted;
  for (const Tensor& given : parts) {
    const Tensor part = axis ? given : ravel(given);
    if (part.rank() != first.rank() ||
        with_length(part.shape(), along, first.shape()[along]) != first.shape()) {
      fail<ShapeError>("shapes ", first.shape(), " and ", part.shape(),
                       " may differ only along axis ", along);
    }
    converted.push_back(astype(part, dtype));
  }
  return apart_from(parts[0], prim::concat(converted, along));
}

Tensor stack(const Tensors& parts, int axis) {
  const OpName name("stack");
  Tensors expanded;
  for (const Tensor& part : parts) {
    if (part.shape() != parts[0].shape()) {
      fail<ShapeError>("shapes ", parts[0].shape(), " and ", part.shape(), " must be the same");
    }
    expanded.push_back(expand_dims(part, {axis}));
  }
  return concatenate(expanded, axis);
}

Tensor roll(const Tensor& x, const std::vector<std::int64_t>& shifts,
            const std::optional<std::vector<int>>& axes) {
  const OpName name("roll");
  if (!axes) return prim::reshape(roll(ravel(x), shifts, std::vector<int>{0}), x.shape());
  if (shifts.size() != axes->size() && shifts.size() != 1 && axes->size() != 1) {
    fail<ValueError>("shifts ", shifts, " and axes ", *axes, " differ in number");
  }
  Tensor rolled = x;
  const std::size_t count = shifts.size() == 1 ? axes->size() : shifts.size();
  for (std::size_t i = 0; i < count; ++i) {
    const int axis = resolve_axis((*axes)[i % axes->size()], x.rank());
    const std::int64_t length = x.shape()[axis];
    const std::int64_t shift = length == 0 ? 0 : floor_mod(shifts[i % shifts.size()], length);
    if (shift == 0) continue;
    const Tensors halves = split_at(rolled, {length - shift}, axis);
    rolled = prim::concat({halves[1], halves[0]}, axis);
  }
  return apart_from(x, rolled);
}

Tensor tile(const Tensor& x, const std::vector<std::int64_t>& repeats) {
  const OpName name("tile");
  const int count = static_cast<int>(repeats.size());
  Tensor tiled = expand_dims(x, axis_range(0, count - x.rank()));
  for (int i = 0; i < count; ++i) {
    tiled = copies_along(tiled, tiled.rank() - count + i, repeats[i], false);
  }
  return tiled;
}

Tensor repeat(const Tensor& x, const std::vector<std::int64_t>& repeats, std::optional<int> axis) {
  const OpName name("repeat");
  const auto [source, along] = axis_or_flat(x, axis);
  if (repeats.size() == 1) return copies_along(source, along, repeats[0], true);
  if (std::ssize(repeats) != source.shape()[along]) {
    fail<ShapeError>(repeats.size(), " counts do not fit axis ", along, " of shape ",
                     source.shape());
  }
  std::vector<std::int64_t> positions;
  for (std::int64_t i = 0; i < std::ssize(repeats); ++i) {
    if (repeats[i] < 0) fail<ValueError>("a count must not be negative, but is ", repeats[i]);
    positions.insert(positions.end(), repeats[i], i);
  }
  return take_positions(source, positions, along);
}

Tensor pad(const Tensor& x, const PadWidths& widths, PadMode mode, const Operand& value) {
  const OpName name("pad");
  if (widths.size() != 1 && std::ssize(widths) != x.rank()) {
    fail<ShapeError>(widths.size(), " pairs of widths do not fit shape ", x.shape());
  }
  Shape start(x.rank());
  Shape shape = x.shape();
  for (int axis = 0; axis < x.rank(); ++axis) {
    const auto [before, after] = widths[axis % widths.size()];
    if (before < 0 || after < 0 || std::max(before, after) > (std::int64_t{1} << 60)) {
      fail<ValueError>("widths ", Shape{before, after}, " of axis ", axis, " are out of range");
    }
    start[axis] = before;
    shape[axis] += before + after;
  }
  if (checked(shape) == x.shape()) return unchanged(x);

  if (mode == PadMode::Constant) {
    if (!value.shape().empty()) fail<ShapeError>("the value has shape ", value.shape(), ", not ()");
    if (value.number() == 0.0) return prim::pad(x, start, Shape(x.rank(), 1), shape);
    const Tensor fill = value.as(x.dtype());
    if (graph::wants_general_forms) {
      const auto placed = [&](const Tensor& inner) {
        return prim::pad(inner, start, Shape(x.rank(), 1), shape);
      };
      return where(placed(ones_like(x, DType::Bool)), placed(x), fill);
    }
    Tensor padded = x;
    for (int axis = x.rank(); axis-- > 0;) {
      const std::int64_t after = shape[axis] - start[axis] - x.shape()[axis];
      const auto border = [&](std::int64_t width) {
        return prim::broadcast(fill, with_length(padded.shape(), axis, width));
      };
      if (shape[axis] > x.shape()[axis])
        padded = prim::concat({border(start[axis]), padded, border(after)}, axis);
    }
    return padded;
  }
  Tensor padded = x;
  for (int axis = 0; axis < x.rank(); ++axis) {
    const std::int64_t length = x.shape()[axis];
    if (shape[axis] == length) continue;
    if (length == 0) fail<ShapeError>("axis ", axis, " of shape ", x.shape(), " is empty");
    if (graph::wants_general_forms) {
      const Tensor places = prim::iota(DType::Int64, shape[axis]) - start[axis];
      padded = take(padded, padded_sources(places, length, mode), axis);
      continue;
    }
    std::vector<std::int64_t> positions(shape[axis]);
    for (std::int64_t i = 0; i < shape[axis]; ++i) {
      positions[i] = padded_source(i - start[axis], length, mode);
    }
    padded = take_positions(padded, positions, axis);
  }
  return padded;
}

Tensor diag(const Tensor& x, std::int64_t k) {
  const OpName name("diag");
  if (x.rank() == 2) return diagonal(x, k);
  if (x.rank() != 1) fail<ShapeError>("needs a vector or a matrix, not shape ", x.shape());
  const std::int64_t side = x.size() + std::abs(k);
  const Shape shape = checked({side, side});
  if (x.size() == 0) return zeros(shape, x.dtype());
  return prim::reshape(prim::pad(x, {k >= 0 ? k : -k * side}, {side + 1}, {side * side}), shape);
}

Tensor diagonal(const Tensor& x, std::int64_t offset, int axis1, int axis2) {
  const OpName name("diagonal");
  const Tensor matrices = moveaxis(x, {axis1, axis2}, {-2, -1});
  const int last = x.rank() - 2;
  const std::int64_t rows = matrices.shape()[last];
  const std::int64_t columns = matrices.shape()[last + 1];
  const Shape flat = joined(lengths(matrices.shape(), 0, last), {rows * columns});
  if (offset >= columns || offset <= -rows) return zeros(with_length(flat, last, 0), x.dtype());
  const std::int64_t count =
      offset >= 0 ? std::min(rows, columns - offset) : std::min(rows + offset, columns);
  const std::int64_t first = offset >= 0 ? offset : -offset * columns;
  return prim::slice(prim::reshape(matrices, flat), with_length(Shape(last + 1, 0), last, first),
                     with_length(Shape(last + 1, 1), last, columns + 1),
                     with_length(flat, last, count));
}

Tensor trace(const Tensor& x, std::int64_t offset, int axis1, int axis2) {
  const OpName name("trace");
  return sum(diagonal(x, offset, axis1, axis2), -1);
}

}  // namespace steppe
