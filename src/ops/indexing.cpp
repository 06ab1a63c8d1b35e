#include "steppe/indexing.h"

#include <algorithm>

#include "graph/primitives/views.h"
#include "graph/read_in_trace.h"
#include "graph/size_log.h"
#include "graph/state_lock.h"
#include "ops/common.h"
#include "ops/positions.h"
#include "steppe/creation.h"
#include "steppe/manipulation.h"
#include "steppe/math.h"
#include "steppe/reduction.h"

namespace steppe {

using namespace ops;

namespace {

// The same indices for every position along the axes before `axis`. Those stay batch axes of the
// gather or scatter, so the compiler can still split along them.
Tensor for_leading_axes(const Tensor& indices, const Tensor& x, int axis) {
  const Shape shape = joined(lengths(x.shape(), 0, axis), indices.shape());
  return prim::broadcast(as_indices(indices), checked(shape));
}

// Undoes a broadcast: `x` with length 1 along the axes that it was broadcast over.
Tensor unrepeated(const Tensor& x) {
  const graph::StateLock lock;
  if (x->op != Op::Broadcast || x.size() == 0) return x;
  const Tensor& inner = x->inputs[0];
  return prim::reshape(inner, joined(Shape(x.rank() - inner.rank(), 1), inner.shape()));
}

std::optional<double> known_number(const Tensor& x) {
  const graph::StateLock lock;
  return graph::known_fill(x);
}

// A block of a tensor, as its starts and lengths were given.
struct Block {
  Block(const Tensor& x, const std::vector<Operand>& starts, Shape given)
      : shape(std::move(given)) {
    if (std::ssize(starts) != x.rank() || std::ssize(shape) != x.rank()) {
      fail<ShapeError>(starts.size(), " starts and a block of shape ", shape, " do not fit shape ",
                       x.shape());
    }
    for (int axis = 0; axis < x.rank(); ++axis) add_axis(x, axis, starts[axis]);
  }

  void add_axis(const Tensor& x, int axis, const Operand& start) {
    if (!is_integer(start.dtype()) || !start.shape().empty()) {
      fail<DTypeError>("a start must be an integer scalar, not ",
                       TensorSpec{start.dtype(), start.shape()});
    }
    const std::int64_t length = x.shape()[axis];
    std::int64_t& count = shape[axis];
    const std::optional<double> known = start.number();
    const double first = known.value_or(0) + (known.value_or(0) < 0 ? length : 0);
    if (first < 0 || first + static_cast<double>(std::max<std::int64_t>(count, 0)) > length) {
      fail<IndexError>(count, " elements from ", known ? Words(*known) : Words("any start"),
                       " are out of range for axis ", axis, " of shape ", x.shape());
    }
    if (known && count == -1) count = length - static_cast<std::int64_t>(first);
    if (count < 0) fail<ShapeError>("axis ", axis, " of the block has the length ", count);
    corner.start.push_back(static_cast<std::int64_t>(first));
    if (known || count == 0) return;
    const Tensor given = astype(as_indices(start.tensor()), DType::Int64);
    corner.axes.push_back(axis);
    // One that lies before the start is left as it is, for the error to name.
    const Tensor from_end = logical_and(less(given, 0), greater_equal(given, -length));
    corner.offsets.push_back(prim::check_index(where(from_end, given + length, given), length,
                                               count, indexing(0, false)));
  }

  Shape shape;
  prim::Corner corner;
};

// `x` with one row replaced or added to. `indices` has a scalar for each of the leading axes.
Tensor update_one_row(Op fold, const Tensor& x, const Tensors& indices, const Tensor& row) {
  prim::Corner corner{Shape(x.rank(), 0), axis_range(0, static_cast<int>(indices.size()))};
  for (const int axis : corner.axes) {
    const Tensor index = as_indices(prim::reshape(indices[axis], {}));
    corner.offsets.push_back(prim::check_index(index, x.shape()[axis], 1, indexing()));
  }
  const Shape block =
      joined(Shape(indices.size(), 1), lengths(x.shape(), static_cast<int>(indices.size())));
  return prim::update_slice(fold, x, prim::reshape(row, block), corner);
}

Op fold_of(Combine combine) {
  switch (combine) {
    case Combine::Add: return Op::Add;
    case Combine::Multiply: return Op::Mul;
    case Combine::Max: return Op::Max;
    case Combine::Min: return Op::Min;
    default: return Op::Identity;
  }
}

// One more than the largest id, which must be read.
std::int64_t count_ids(const Tensor& ids, const char* argument) {
  if (ids.size() == 0) return 0;
  if (ids.is_symbolic() && !graph::can_read_shape_in_trace(ids)) {
    fail<TraceError>("the result's shape depends on the values in a traced ", ids.spec(),
                     ", which are not known: give ", argument);
  }
  const auto largest = max(ids).item<std::int64_t>();
  return std::clamp<std::int64_t>(largest, -1, std::numeric_limits<std::int64_t>::max() - 1) + 1;
}

Operand lowest_of(DType dtype) {
  if (is_float(dtype)) return -kInfinity;
  if (dtype == DType::Bool || is_unsigned(dtype)) return false;
  return std::numeric_limits<std::int64_t>::min() >> (64 - 8 * size_of(dtype));
}

Operand highest_of(DType dtype) {
  if (is_float(dtype)) return kInfinity;
  if (dtype == DType::Bool) return true;
  return std::numeric_limits<std::uint64_t>::max() >>
         (64 - 8 * size_of(dtype) + (is_unsigned(dtype) ? 0 : 1));
}

Tensor fold_segments(Op op, const Operand& neutral, const Tensor& data, const Tensor& ids,
                     std::optional<std::int64_t> segments) {
  const Tensor indices = as_indices(ids);
  if (ids.rank() > data.rank() || lengths(data.shape(), 0, ids.rank()) != ids.shape()) {
    fail<ShapeError>("ids of shape ", ids.shape(), " must match the leading axes of shape ",
                     data.shape());
  }
  const std::int64_t count = segments ? *segments : count_ids(indices, "the number of segments");
  Tensor base = full(joined({count}, lengths(data.shape(), ids.rank())), neutral, data.dtype());
  if (count == 0 && !segments) return base;
  const Tensor left_out = expand_dims(less(indices, 0), axis_range(ids.rank(), data.rank()));
  return prim::scatter(op, base, maximum(indices, 0), where(left_out, neutral, data),
                       indexing(0, false));
}

}  // namespace

Tensor take(const Tensor& x, const Tensor& indices, std::optional<int> axis) {
  const OpName name("take");
  const auto [source, along] = axis_or_flat(x, axis);
  // A constant index becomes a slice, but only inside a trace: outside, a gather lets one program
  // serve every position. Along axis 0 it stays a gather, so that a table's gradient stays
  // row-sparse.
  if (along > 0 && source.is_symbolic() && indices.rank() == 0 && is_integer(indices.dtype())) {
    const std::int64_t length = source.shape()[along];
    const double known = known_number(indices).value_or(static_cast<double>(length));
    if (known >= -length && known < length) {
      const std::int64_t position =
          graph::clamped_bound(static_cast<std::int64_t>(known), length, 0, length - 1);
      return squeeze(prim::slice_axis(source, along, position, 1), along);
    }
  }
  return prim::gather(source, for_leading_axes(indices, source, along), indexing(along));
}

Tensor take_along_axis(const Tensor& x, const Tensor& indices, std::optional<int> axis) {
  const OpName name("take_along_axis");
  const auto [source, along] = axis_or_flat(x, axis);
  if (indices.rank() != source.rank()) {
    fail<ShapeError>("shape ", source.shape(), " and indices of shape ", indices.shape(),
                     " must have the same rank");
  }
  const Shape shared = broadcast_shapes(with_length(source.shape(), along, 1),
                                        with_length(indices.shape(), along, 1));
  // The later axes along which the indices repeat make up rows, which are taken whole. Those along
  // which `x` repeats only hold more indices. The others come first, as the batch.
  const Tensor distinct = unrepeated(indices);
  std::vector<int> order, picked, row;
  Shape stored = with_length(shared, along, source.shape()[along]);
  for (int i = 0; i < source.rank(); ++i) {
    const bool picks = i == along || (source.shape()[i] == 1 && distinct.shape()[i] > 1);
    (picks ? picked : i > along && distinct.shape()[i] == 1 ? row : order).push_back(i);
    if (picks) stored[i] = source.shape()[i];
  }
  const auto batch = static_cast<int>(order.size());
  const int first_of_row = batch + static_cast<int>(picked.size());
  order = joined(joined(order, picked), row);
  const Tensor whole = prim::transpose(prim::broadcast(source, stored), order);
  const Tensor table =
      prim::reshape(whole, joined(joined(lengths(whole.shape(), 0, batch), {stored[along]}),
                                  lengths(whole.shape(), first_of_row)));
  Shape picks = lengths(whole.shape(), 0, batch);
  for (const int axis : picked) picks.push_back(indices.shape()[axis]);
  const Tensor arranged = prim::transpose(as_indices(distinct), order);
  const Tensor positions =
      prim::broadcast(prim::reshape(arranged, lengths(arranged.shape(), 0, first_of_row)), picks);
  return prim::transpose(prim::gather(table, positions, indexing(batch)),
                         graph::inverse_order(order));
}

Tensor slice(const Tensor& x, const std::vector<Operand>& starts, const Shape& shape) {
  const OpName name("slice");
  const Block block(x, starts, shape);
  return apart_from(x, prim::slice_at(x, block.corner, block.shape));
}

Tensor slice_update(const Tensor& x, const std::vector<Operand>& starts, const Tensor& block) {
  const OpName name("slice_update");
  const prim::Corner corner = Block(x, starts, block.shape()).corner;
  return apart_from(block, prim::update_slice(Op::Identity, x, astype(block, x.dtype()), corner));
}

Tensor scatter_update(const Tensor& x, const Tensor& indices, const Operand& updates,
                      Combine combine) {
  const OpName name("scatter_update");
  if (indices.rank() == 0 || indices.shape().back() < 1 || indices.shape().back() > x.rank()) {
    fail<ShapeError>("indices of shape ", indices.shape(), " do not fit shape ", x.shape(),
                     ": their last length must be from 1 to ", x.rank());
  }
  const int depth = static_cast<int>(indices.shape().back());
  const Shape indexed = lengths(x.shape(), 0, depth);
  const Shape row = lengths(x.shape(), depth);
  const Tensors along_axes = unstack(indices, -1);
  const Tensor rows = broadcast_to(updates.as(x.dtype()), joined(along_axes[0].shape(), row));
  if (indices.size() == depth && element_count(indexed) > 0 &&
      (combine == Combine::Add || fold_of(combine) == Op::Identity))
    return update_one_row(fold_of(combine), x, along_axes, rows);
  const Tensor positions = flat_positions(along_axes, indexed);
  const Tensor base = prim::reshape(x, joined({element_count(indexed)}, row));
  return prim::reshape(prim::scatter(fold_of(combine), base, positions, rows, indexing()),
                       x.shape());
}

Tensor scatter(const Tensor& indices, const Tensor& values, const Shape& shape) {
  const OpName name("scatter");
  return scatter_update(zeros(shape, values.dtype()), indices, values, Combine::Add);
}

Tensor segment_sum(const Tensor& data, const Tensor& ids, std::optional<std::int64_t> segments) {
  const OpName name("segment_sum");
  return fold_segments(Op::Add, false, data, ids, segments);
}

Tensor segment_max(const Tensor& data, const Tensor& ids, std::optional<std::int64_t> segments) {
  const OpName name("segment_max");
  return fold_segments(Op::Max, lowest_of(data.dtype()), data, ids, segments);
}

Tensor segment_min(const Tensor& data, const Tensor& ids, std::optional<std::int64_t> segments) {
  const OpName name("segment_min");
  return fold_segments(Op::Min, highest_of(data.dtype()), data, ids, segments);
}

Tensor segment_prod(const Tensor& data, const Tensor& ids, std::optional<std::int64_t> segments) {
  const OpName name("segment_prod");
  return fold_segments(Op::Mul, true, data, ids, segments);
}

Tensor bincount(const Tensor& x, const std::optional<Tensor>& weights, std::int64_t minlength,
                std::optional<std::int64_t> length) {
  const OpName name("bincount");
  const int last = resolve_axis(-1, x.rank());
  const Tensor bins = as_indices(x);
  if (minlength < 0) fail<ValueError>("minlength must not be negative, but is ", minlength);
  if (weights && weights->shape() != x.shape()) {
    fail<ShapeError>("weights of shape ", weights->shape(), " do not fit shape ", x.shape());
  }
  const Tensor amounts =
      weights ? astype(*weights, result_type({*weights, 1.0})) : ones_like(x, DType::Int64);
  const std::int64_t count = length ? *length : std::max(minlength, count_ids(bins, "length"));
  return prim::scatter(Op::Add, zeros(with_length(x.shape(), last, count), amounts.dtype()), bins,
                       amounts, indexing(last, false));
}

Tensor one_hot(const Tensor& labels, std::int64_t classes, int axis, DType dtype) {
  const OpName name("one_hot");
  if (classes < 0) fail<ValueError>("the number of classes must not be negative: ", classes);
  const int rank = labels.rank() + 1;
  axis = resolve_axis(axis, rank);
  const Tensor ids = is_integer(labels.dtype()) ? as_indices(labels) : widened(labels);
  const Tensor candidates = along_axis(prim::iota(ids.dtype(), classes), axis, rank);
  return astype(equal(expand_dims(ids, {axis}), candidates), dtype);
}

}  // namespace steppe
