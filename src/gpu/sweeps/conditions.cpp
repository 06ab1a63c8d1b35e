#include "gpu/sweeps/conditions.h"

#include <algorithm>
#include <numeric>

#include "gpu/sweeps/tiling.h"
#include "graph/prim.h"

namespace steppe::gpu {
namespace {

using graph::joined;
using graph::key;
using graph::Op;

// Cuts an axis into (tiles, size).
Tensor cut(Tensor x, int axis, int size) {
  Shape shape = x.shape();
  const std::int64_t length = shape[axis];
  if (length == 1) size = 1;
  const std::int64_t tiles = ceil_div(length, size);
  shape[axis] = tiles * size - length;
  if (shape[axis] > 0)
    x = prim::concat({x, prim::broadcast(prim::slice_axis(x, axis, length - 1, 1), shape)}, axis);
  shape[axis] = size;
  shape.insert(shape.begin() + axis, tiles);
  return prim::reshape(x, shape);
}

Tensor cut(const Tensor& stored, const SweepAxes& axes, int rows, int columns) {
  const auto filled = [](const Shape& own, const Shape& all) {
    return element_count(own) == 1 ? own : all;
  };
  const Shape batch = axes.batch(stored.shape());
  const Shape own = filled(axes.own(stored.shape()), axes.own(axes.shape));
  const Shape other = filled(axes.other(stored.shape()), axes.other(axes.shape));
  const Tensor matrices =
      prim::reshape(prim::broadcast(stored, joined(batch, own, other)),
                    joined(batch, Shape{element_count(own), element_count(other)}));
  const int first = axes.first_own;
  std::vector<int> order(first + 4);
  std::iota(order.begin(), order.end(), 0);
  std::swap(order[first + 1], order[first + 2]);
  return prim::transpose(cut(cut(matrices, first + 1, columns), first, rows), order);
}

}  // namespace

bool needs_no_scores(const Tensor& value) {
  return std::ranges::none_of(parts_of(value), [](const Tensor& part) {
    return part->op == Op::Dot || part->op == Op::Reduce;
  });
}

bool is_random(const Tensor& value) {
  return std::ranges::any_of(parts_of(value),
                             [](const Tensor& part) { return part->op == Op::RandomBits; });
}

Tensor in_tiles(const Tensor& value, const SweepAxes& axes, int rows, int columns,
                const graph::NodeMap<Tensor>& stored) {
  const Tensors parts = parts_of(value);
  graph::Substitution tiled;
  Shape shape(axes.first_own + 4, 1);
  for (const Tensor& part : parts) {
    if (part->op != Op::Parameter) continue;
    tiled.bind(part, cut(stored.at(key(part)), axes, rows, columns));
    std::ranges::transform(shape, tiled(part).shape(), shape.begin(), std::ranges::max);
  }
  for (const Tensor& part : parts) {
    if (part->inputs.empty()) {
      tiled.bind(part, prim::broadcast(part->op == Op::Parameter ? tiled(part) : part, shape));
    } else if (part->op == Op::Broadcast) {
      tiled.bind(part, tiled(part->inputs[0]));
    } else {
      tiled.rebuild(part);
    }
  }
  return tiled(value);
}

}  // namespace steppe::gpu
