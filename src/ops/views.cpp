// The part of manipulation.h that moves no data.
#include <algorithm>

#include "graph/size_log.h"
#include "ops/common.h"
#include "steppe/manipulation.h"

namespace steppe {

using namespace ops;

Tensor copy(const Tensor& x) { return prim::copy(x); }

Tensor reshape(const Tensor& x, const Shape& shape) {
  const OpName name("reshape");
  Shape result = shape;
  const auto unknown = std::find(result.begin(), result.end(), -1);
  if (unknown != result.end()) *unknown = 1;
  if (std::any_of(result.begin(), result.end(), [](std::int64_t n) { return n < 0; })) {
    fail<ShapeError>("shape ", shape, " may have one -1 and no other negative length");
  }
  const std::int64_t known = element_count(checked(result));
  if (unknown != result.end() && known > 0) *unknown = x.size() / known;
  if (element_count(result) != x.size() || (unknown != result.end() && known == 0)) {
    fail<ShapeError>("cannot arrange the ", x.size(), " elements of shape ", x.shape(), " as ",
                     shape);
  }
  return apart_from(x, prim::reshape(x, result));
}

Tensor ravel(const Tensor& x) { return apart_from(x, prim::reshape(x, {x.size()})); }

Tensor transpose(const Tensor& x, const Axes& order) {
  const OpName name("transpose");
  std::vector<int> axes = order.resolve(x.rank());
  if (order.all()) std::reverse(axes.begin(), axes.end());
  if (std::ssize(axes) != x.rank()) {
    fail<AxisError>("axes ", axes, " are not an order of all the axes of shape ", x.shape());
  }
  return apart_from(x, prim::transpose(x, axes));
}

Tensor swapaxes(const Tensor& x, int first, int second) {
  const OpName name("swapaxes");
  std::vector<int> order = axis_range(0, x.rank());
  std::swap(order[resolve_axis(first, x.rank())], order[resolve_axis(second, x.rank())]);
  return apart_from(x, prim::transpose(x, order));
}

Tensor moveaxis(const Tensor& x, const std::vector<int>& sources,
                const std::vector<int>& destinations) {
  const OpName name("moveaxis");
  if (sources.size() != destinations.size()) {
    fail<ValueError>("sources ", sources, " and destinations ", destinations, " differ in number");
  }
  const auto all_axes = [&](const std::vector<int>& given) {
    const std::vector<int> moved = Axes(given).resolve(x.rank());
    return joined(moved, other_axes(moved, x.rank()));
  };
  const std::vector<int> from = all_axes(sources);
  const std::vector<int> to = all_axes(destinations);
  std::vector<int> order(x.rank());
  for (int i = 0; i < x.rank(); ++i) order[to[i]] = from[i];
  return apart_from(x, prim::transpose(x, order));
}

Tensor expand_dims(const Tensor& x, const std::vector<int>& axes) {
  const OpName name("expand_dims");
  const int rank = x.rank() + static_cast<int>(axes.size());
  Shape shape(rank, 1);
  auto length = x.shape().begin();
  for (const int axis : other_axes(Axes(axes).resolve(rank), rank)) shape[axis] = *length++;
  return apart_from(x, prim::reshape(x, checked(shape)));
}

Tensor squeeze(const Tensor& x, const Axes& axes) {
  const OpName name("squeeze");
  Shape shape = x.shape();
  constexpr std::int64_t kDropped = -1;
  for (const int axis : axes.resolve(x.rank())) {
    if (shape[axis] == 1) {
      shape[axis] = kDropped;
    } else if (!axes.all()) {
      fail<ShapeError>("axis ", axis, " of shape ", x.shape(), " does not have length 1");
    }
  }
  std::erase(shape, kDropped);
  return apart_from(x, prim::reshape(x, shape));
}

Tensor broadcast_to(const Tensor& x, const Shape& shape) {
  const OpName name("broadcast_to");
  const auto stretches = [](std::int64_t from, std::int64_t to) { return from == to || from == 1; };
  if (x.shape().size() > checked(shape).size() ||
      !std::equal(x.shape().rbegin(), x.shape().rend(), shape.rbegin(), stretches)) {
    fail<ShapeError>("shape ", x.shape(), " does not broadcast to ", shape);
  }
  return apart_from(x, prim::broadcast(x, shape));
}

Tensor flip(const Tensor& x, const Axes& axes) {
  const OpName name("flip");
  Shape start(x.rank(), 0);
  Shape step(x.rank(), 1);
  for (const int axis : axes.resolve(x.rank())) {
    if (x.shape()[axis] < 2) continue;
    start[axis] = x.shape()[axis] - 1;
    step[axis] = -1;
  }
  return apart_from(x, prim::slice(x, start, step, x.shape()));
}

Tensors split(const Tensor& x, std::int64_t sections, int axis) {
  const OpName name("split");
  axis = resolve_axis(axis, x.rank());
  const std::int64_t length = x.shape()[axis];
  if (sections < 1 || length % sections != 0) {
    fail<ShapeError>("axis ", axis, " of shape ", x.shape(), " does not divide into ", sections,
                     " equal parts");
  }
  const std::int64_t each = length / sections;
  Tensors parts;
  for (std::int64_t i = 0; i < sections; ++i) {
    parts.push_back(apart_from(x, prim::slice_axis(x, axis, i * each, each)));
  }
  return parts;
}

Tensors split_at(const Tensor& x, const std::vector<std::int64_t>& positions, int axis) {
  const OpName name("split");
  axis = resolve_axis(axis, x.rank());
  const std::int64_t length = x.shape()[axis];
  Tensors parts;
  std::int64_t start = 0;
  for (const std::int64_t position : joined(positions, {length})) {
    const std::int64_t stop = graph::clamped_bound(position, length, 0, length);
    graph::depend_on_sign(stop - start);
    parts.push_back(apart_from(x, stop > start ? prim::slice_axis(x, axis, start, stop - start)
                                               : prim::slice_axis(x, axis, 0, 0)));
    start = stop;
  }
  return parts;
}

Tensors unstack(const Tensor& x, int axis) {
  const OpName name("unstack");
  axis = resolve_axis(axis, x.rank());
  // The caller can count them, even if it uses none.
  graph::depend_on_value(x.shape()[axis]);
  Tensors parts;
  for (std::int64_t i = 0; i < x.shape()[axis]; ++i) {
    parts.push_back(squeeze(prim::slice_axis(x, axis, i, 1), axis));
  }
  return parts;
}

}  // namespace steppe
