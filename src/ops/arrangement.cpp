// The part of manipulation.h that is shorthand for a few flips, reshapes, joins or splits.
#include <algorithm>

#include "ops/common.h"
#include "steppe/indexing.h"
#include "steppe/manipulation.h"
#include "steppe/math.h"
#include "steppe/reduction.h"

namespace steppe {

using namespace ops;

namespace {

// A part of rank r first gets the axes `missing[r]`, if there is such an entry.
Tensor join_padded(const Tensors& parts, const std::vector<std::vector<int>>& missing, int axis) {
  Tensors padded;
  for (const Tensor& part : parts) {
    padded.push_back(part.rank() < missing.size() ? expand_dims(part, missing[part.rank()]) : part);
  }
  return concatenate(padded, axis);
}

}  // namespace

Tensor fliplr(const Tensor& x) {
  const OpName name("fliplr");
  return flip(x, 1);
}

Tensor flipud(const Tensor& x) {
  const OpName name("flipud");
  return flip(x, 0);
}

Tensor rot90(const Tensor& x, std::int64_t turns, const std::vector<int>& axes) {
  const OpName name("rot90");
  if (x.rank() < 2) {
    fail<ShapeError>("Input array must have at least 2 dimensions, but has shape ", x.shape());
  }
  if (axes.size() != 2 || resolve_axis(axes[0], x.rank()) == resolve_axis(axes[1], x.rank())) {
    fail<AxisError>("Invalid axes ", axes, ": a plane needs two different ones");
  }
  switch (turns & 3) {
    case 1: return swapaxes(flip(x, axes[1]), axes[0], axes[1]);
    case 2: return flip(x, axes);
    case 3: return swapaxes(flip(x, axes[0]), axes[0], axes[1]);
    default: return unchanged(x);
  }
}

Tensors meshgrid(const Tensors& coordinates, bool cartesian) {
  const OpName name("meshgrid");
  const int rank = static_cast<int>(coordinates.size());
  Shape shape;
  for (const Tensor& x : coordinates) shape.push_back(x.size());
  checked(shape);
  Tensors grids;
  for (int axis = 0; axis < rank; ++axis) {
    const Tensor grid = prim::broadcast(along_axis(coordinates[axis], axis, rank), shape);
    grids.push_back(cartesian && rank > 1 ? swapaxes(grid, 0, 1)
                                          : apart_from(coordinates[axis], grid));
  }
  return grids;
}

Tensor hstack(const Tensors& parts) {
  const OpName name("hstack");
  return join_padded(parts, {{0}}, !parts.empty() && parts[0].rank() > 1 ? 1 : 0);
}

Tensor vstack(const Tensors& parts) {
  const OpName name("vstack");
  return join_padded(parts, {{0, 1}, {0}}, 0);
}

Tensor dstack(const Tensors& parts) {
  const OpName name("dstack");
  return join_padded(parts, {{0, 1, 2}, {0, 2}, {2}}, 2);
}

Tensor column_stack(const Tensors& parts) {
  const OpName name("column_stack");
  return join_padded(parts, {{0, 1}, {1}}, 1);
}

Tensors array_split(const Tensor& x, std::int64_t sections, int axis) {
  const OpName name("array_split");
  if (sections < 1) fail<ValueError>("the number of sections must be positive, not ", sections);
  const std::int64_t length = x.shape()[resolve_axis(axis, x.rank())];
  std::vector<std::int64_t> positions;
  for (std::int64_t i = 1; i < sections; ++i) {
    positions.push_back(i * (length / sections) + std::min(i, length % sections));
  }
  return split_at(x, positions, axis);
}

Tensor roll_by(const Tensor& x, const Tensor& shifts, const std::optional<std::vector<int>>& axes) {
  const OpName name("roll");
  if (!axes) return prim::reshape(roll_by(ravel(x), shifts, std::vector<int>{0}), x.shape());
  const Tensors each = unstack(astype(as_indices(ravel(shifts)), DType::Int64));
  if (shifts.rank() > 1 || (each.size() != axes->size() && each.size() != 1 && axes->size() != 1)) {
    fail<ValueError>("shifts of shape ", shifts.shape(), " do not fit axes ", *axes);
  }
  Tensor rolled = x;
  for (std::size_t i = 0; i < (each.size() == 1 ? axes->size() : each.size()); ++i) {
    const int axis = resolve_axis((*axes)[i % axes->size()], x.rank());
    const std::int64_t length = x.shape()[axis];
    // The sources that come out negative count from the end.
    rolled = take(rolled, prim::iota(DType::Int64, length) - each[i % each.size()] % length, axis);
  }
  return apart_from(x, rolled);
}

Tensor diagflat(const Tensor& x, std::int64_t k) {
  const OpName name("diagflat");
  return diag(ravel(x), k);
}

}  // namespace steppe
