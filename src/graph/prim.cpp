#include "graph/prim.h"

#include <algorithm>

#include "graph/message.h"
#include "graph/node.h"
#include "graph/traverse.h"

namespace steppe::prim {
namespace {

using graph::record;

bool is_whole_window(const Tensor& x, const Shape& start, const Shape& step, const Shape& shape) {
  return shape == x.shape() && start == Shape(shape.size(), 0) && step == Shape(shape.size(), 1);
}

graph::Attributes indexing_attributes(const Indexing& indexing, Op fold) {
  return {.batch = indexing.batch,
          .fold = fold,
          .wrap_negative = indexing.wrap_negative,
          .caller = graph::intern(indexing.caller)};
}

}  // namespace

Tensor full(const TensorSpec& spec, double value) {
  return broadcast(Tensor::scalar(value, spec.dtype), spec.shape);
}

Tensor iota(DType dtype, std::int64_t count) {
  return record(Op::Iota, {}, {.dtype = dtype, .shape = {count}});
}

Tensor cast(const Tensor& x, DType dtype) {
  return x.dtype() == dtype ? x : record(Op::Cast, {x}, {.dtype = dtype});
}

Tensor bitcast(const Tensor& x, DType dtype) {
  return x.dtype() == dtype ? x : record(Op::Bitcast, {x}, {.dtype = dtype});
}

Tensor apply(Op op, const Tensors& operands) { return record(op, operands); }

Tensor copy(const Tensor& x) { return record(Op::Reshape, {x}, {.shape = x.shape()}); }

Tensor broadcast(const Tensor& x, const Shape& shape) {
  return x.shape() == shape ? x : record(Op::Broadcast, {x}, {.shape = shape});
}

Tensor reshape(const Tensor& x, const Shape& shape) {
  return x.shape() == shape ? x : record(Op::Reshape, {x}, {.shape = shape});
}

Tensor transpose(const Tensor& x, const std::vector<int>& order) {
  bool unchanged = order.size() == x.rank();
  for (int axis = 0; axis < order.size(); ++axis) unchanged = unchanged && order[axis] == axis;
  return unchanged ? x : record(Op::Transpose, {x}, {.axes = order});
}

Tensor slice(const Tensor& x, const Shape& start, const Shape& step, const Shape& shape) {
  if (is_whole_window(x, start, step, shape)) return x;
  return record(Op::Slice, {x}, {.shape = shape, .start = start, .step = step});
}

Tensor slice_axis(const Tensor& x, int axis, std::int64_t start, std::int64_t count) {
  if (axis < 0 || axis >= x.rank()) {
    throw AxisError(graph::message("slice: axis ", axis, " is out of range for shape ", x.shape()));
  }
  Shape starts(x.rank(), 0);
  Shape shape = x.shape();
  starts[axis] = start;
  shape[axis] = count;
  return slice(x, starts, Shape(x.rank(), 1), shape);
}

Tensor pad(const Tensor& x, const Shape& start, const Shape& step, const Shape& shape) {
  if (is_whole_window(x, start, step, shape)) return x;
  return record(Op::Pad, {x}, {.shape = shape, .start = start, .step = step});
}

Tensor concat(const Tensors& parts, int axis) {
  if (parts.size() == 1 && axis >= 0 && axis < parts[0].rank()) return parts[0];
  return record(Op::Concat, parts, {.axis = axis});
}

Tensor reduce(Op fold, const Tensor& x, const std::vector<int>& axes) {
  return axes.empty() ? x : record(Op::Reduce, {x}, {.axes = axes, .fold = fold});
}

Tensor arg_max(const Tensor& x, int axis, bool smallest) {
  return record(Op::ArgMax, {x}, {.axis = axis, .fold = smallest ? Op::Min : Op::Max});
}

Tensor cumsum(const Tensor& x, int axis) { return record(Op::Cumsum, {x}, {.axis = axis}); }

Tensor arg_sort(const Tensor& x, int axis) { return record(Op::ArgSort, {x}, {.axis = axis}); }

Tensor top_k(Op fold, const Tensor& x, int axis, std::int64_t k, bool last_of_equals) {
  return record(Op::TopK, {x}, {.axis = axis, .count = k, .fold = fold, .reverse = last_of_equals});
}

Tensor dot(const Tensor& a, const Tensor& b, int batch, int contracted) {
  return record(Op::Dot, {a, b}, {.batch = batch, .contracted = contracted});
}

Tensor gather(const Tensor& x, const Tensor& indices, const Indexing& indexing) {
  return record(Op::Gather, {x, indices}, indexing_attributes(indexing, Op::Identity));
}

Tensor scatter(Op fold, const Tensor& base, const Tensor& indices, const Tensor& updates,
               const Indexing& indexing) {
  return record(Op::Scatter, {base, indices, updates}, indexing_attributes(indexing, fold));
}

Tensor check_index(const Tensor& indices, std::int64_t length, std::int64_t extent,
                   const Indexing& indexing) {
  graph::Attributes attributes = indexing_attributes(indexing, Op::Identity);
  attributes.step = {extent};
  attributes.count = length;
  return record(Op::CheckIndex, {indices}, std::move(attributes));
}

Tensor slice_at(const Tensor& x, const Corner& corner, const Shape& shape) {
  if (corner.axes.empty()) return slice(x, corner.start, Shape(shape.size(), 1), shape);
  return record(Op::SliceAt, graph::joined(Tensors{x}, corner.offsets),
                {.shape = shape, .start = corner.start, .axes = corner.axes});
}

Tensor update_slice(Op fold, const Tensor& base, const Tensor& block, const Corner& corner) {
  if (corner.axes.empty() && block.spec() == base.spec() && corner.start == Shape(base.rank(), 0))
    return fold == Op::Add ? add(base, block) : block;
  return record(Op::UpdateSlice, graph::joined(Tensors{base, block}, corner.offsets),
                {.start = corner.start, .axes = corner.axes, .fold = fold});
}

}  // namespace steppe::prim
