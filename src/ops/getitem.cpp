// NumPy's subscripts.
#include <algorithm>

#include "graph/padding.h"
#include "graph/read_in_trace.h"
#include "graph/size_log.h"
#include "graph/state_lock.h"
#include "ops/common.h"
#include "ops/positions.h"
#include "steppe/indexing.h"
#include "steppe/manipulation.h"
#include "steppe/math.h"
#include "steppe/reduction.h"

namespace steppe {

using namespace ops;

namespace {

int axes_consumed(const Index& index) {
  if (const auto* tensor = std::get_if<Tensor>(&index)) {
    return tensor->dtype() == DType::Bool ? tensor->rank() : 1;
  }
  return std::holds_alternative<NewAxis>(index) || std::holds_alternative<Ellipsis>(index) ? 0 : 1;
}

// Whether it is `arange` of its first axis, with only axes of length 1 after that.
bool counts_first_axis(Tensor x) {
  const graph::StateLock lock;
  if (x.rank() == 0 || x.size() != x.shape()[0] || size_of(x.dtype()) < 4) return false;
  while (x->op == Op::Reshape || (x->op == Op::Cast && is_integer(x->inputs[0].dtype()) &&
                                  size_of(x->inputs[0].dtype()) >= 4))
    x = Tensor(x->inputs[0]);
  return x->op == Op::Iota;
}

// Turns a subscript into one strided view, followed by at most one gather.
class Subscript {
 public:
  Subscript(const Tensor& x, const std::vector<Index>& indices)
      : x_(x), start_(x.rank(), 0), step_(x.rank(), 1), count_(x.shape()) {
    int consumed = 0;
    int ellipses = 0;
    for (const Index& index : indices) {
      consumed += axes_consumed(index);
      ellipses += std::holds_alternative<Ellipsis>(index) ? 1 : 0;
    }
    if (ellipses > 1) fail<IndexError>("a subscript may have only one ellipsis");
    if (consumed > x.rank()) {
      fail<IndexError>(consumed, " indices are too many for shape ", x.shape());
    }
    for (const Index& index : indices) add(index, x.rank() - consumed);
    keep_axes(x.rank() - axis_);
  }

  Tensor result() const {
    Tensor view = prim::reshape(prim::slice(x_, start_, step_, count_), checked(view_shape_));
    if (tensors_.empty()) return view;
    // Index tensors that are apart put their axes first. Integers count as index tensors here.
    const int count = static_cast<int>(tensors_.size());
    const int first = advanced_runs_ > 1 ? 0 : tensor_axes_[0];
    view = moveaxis(view, tensor_axes_, axis_range(first, first + count));
    if (first == 0 && count == 2 && picks_in_each_row(view)) return picked_in_each_row(view);
    const Shape indexed = lengths(view.shape(), first, first + count);
    const Shape merged = joined(joined(lengths(view.shape(), 0, first), {element_count(indexed)}),
                                lengths(view.shape(), first + count));
    return take(prim::reshape(view, merged), flat_positions(tensors_, indexed), first);
  }

 private:
  // As in `x[arange(n), ids]`. The first axis then stays a batch, along which work can be divided.
  bool picks_in_each_row(const Tensor& view) const {
    const Tensor& rows = tensors_[0];
    return rows.rank() >= tensors_[1].rank() && rows.size() == view.shape()[0] && rows.size() > 1 &&
           counts_first_axis(rows);
  }
  Tensor picked_in_each_row(const Tensor& view) const {
    const Shape shape = broadcast_shapes(tensors_[0].shape(), tensors_[1].shape());
    return prim::gather(view, prim::broadcast(as_indices(tensors_[1]), shape), indexing(1));
  }

  void add(const Index& index, int ellipsis_axes) {
    const auto* position = std::get_if<std::int64_t>(&index);
    const auto* tensor = std::get_if<Tensor>(&index);
    const bool advanced = position != nullptr || tensor != nullptr;
    if (advanced && !in_advanced_run_) ++advanced_runs_;
    in_advanced_run_ = advanced;

    if (position != nullptr) {
      add_position(*position);
    } else if (tensor != nullptr && tensor->dtype() == DType::Bool) {
      add_mask(*tensor);
    } else if (tensor != nullptr) {
      add_tensor(*tensor);
      keep_axes(1);
    } else if (const auto* range = std::get_if<Slice>(&index)) {
      add_slice(*range);
    } else if (std::holds_alternative<NewAxis>(index)) {
      view_shape_.push_back(1);
    } else {
      keep_axes(ellipsis_axes);
    }
  }

  void keep_axes(int count) {
    for (int i = 0; i < count; ++i) view_shape_.push_back(count_[axis_++]);
  }

  void add_position(std::int64_t position) {
    const std::int64_t length = count_[axis_];
    if (position < -length || position >= length) {
      fail<IndexError>("index ", position, " is out of range for axis ", axis_, " of shape ",
                       x_.shape());
    }
    start_[axis_] = position < 0 ? position + length : position;
    count_[axis_++] = 1;
  }

  void add_slice(const Slice& range) {
    if (range.step == 0) fail<ValueError>("a slice's step must not be 0");
    const std::int64_t length = count_[axis_];
    const std::int64_t step = std::clamp(range.step, -length - 1, length + 1);
    const std::int64_t lowest = step > 0 ? 0 : -1;
    const std::int64_t highest = lowest + length;
    const auto bound = [&](std::optional<std::int64_t> given, std::int64_t otherwise) {
      return given ? graph::clamped_bound(*given, length, lowest, highest) : otherwise;
    };
    const std::int64_t start = bound(range.start, step > 0 ? lowest : highest);
    const std::int64_t stop = bound(range.stop, step > 0 ? highest : lowest);
    graph::depend_on_value(range.step);
    graph::depend_on_sign(step > 0 ? stop - start : start - stop);
    const auto count =
        std::max<std::int64_t>((stop - start + step + (step > 0 ? -1 : 1)) / step, 0);
    start_[axis_] = count > 0 ? start : 0;
    step_[axis_] = count > 1 ? step : 1;
    count_[axis_] = count;
    keep_axes(1);
  }

  // Indexes the view's next axis.
  void add_tensor(const Tensor& indices) {
    if (is_float(indices.dtype())) {
      fail<IndexError>("indices must be integers or bool, not ", indices.dtype());
    }
    tensors_.push_back(indices);
    tensor_axes_.push_back(static_cast<int>(view_shape_.size()));
  }

  void add_mask(const Tensor& mask) {
    if (mask.shape() != lengths(x_.shape(), axis_, axis_ + mask.rank())) {
      fail<IndexError>("a mask of shape ", mask.shape(), " does not fit shape ", x_.shape(),
                       " at axis ", axis_);
    }
    if (mask.rank() == 0) {
      add_tensor(nonzero(ravel(mask))[0]);
      view_shape_.push_back(1);
      return;
    }
    for (const Tensor& positions : nonzero(mask)) {
      add_tensor(positions);
      keep_axes(1);
    }
  }

  Tensor x_;
  // The next axis of x_ to be indexed.
  int axis_ = 0;
  Shape start_;
  Shape step_;
  Shape count_;
  // The slice's shape without the axes that integers drop, and with the new ones.
  Shape view_shape_;
  Tensors tensors_;
  std::vector<int> tensor_axes_;
  int advanced_runs_ = 0;
  bool in_advanced_run_ = false;
};

// `nonzero` inside a trace. Only the number of positions is read, and the positions themselves are
// ops.
Tensors nonzero_by_ops(const Tensor& mask) {
  const Tensor flags = ravel(mask);
  const Tensor count = sum(astype(flags, DType::Int64));
  const Tensor wanted = graph::padded_range(count, graph::read_length_in_trace(count));
  // The elements that are zero all go to one spare place at the end.
  const Tensor places = where(flags, cumsum(flags, 0, DType::Int64) - 1, flags.size());
  const Tensor room = prim::full({DType::Int64, {flags.size() + 1}}, 0);
  Tensors positions;
  for (int axis = 0; axis < mask.rank(); ++axis) {
    const Tensor along =
        prim::reshape(prim::iota(DType::Int64, mask.shape()[axis]),
                      with_length(Shape(mask.rank(), 1), axis, mask.shape()[axis]));
    const Tensor all = ravel(prim::broadcast(along, mask.shape()));
    const Tensor in_order = prim::scatter(graph::Op::Identity, room, places, all, {});
    positions.push_back(prim::gather(in_order, wanted, {}));
  }
  return positions;
}

}  // namespace

Tensor ops::flat_positions(const Tensors& indices, const Shape& shape) {
  if (indices.size() == 1) return as_indices(indices[0]);
  Tensor flat;
  for (std::size_t axis = 0; axis < indices.size(); ++axis) {
    const Tensor position =
        prim::check_index(as_indices(indices[axis]), shape[axis], 1, indexing());
    flat = flat ? flat * shape[axis] + position : position;
  }
  return flat;
}

Tensor getitem(const Tensor& x, const std::vector<Index>& indices) {
  const OpName name("getitem");
  // A mask over the leading axes needs one position for each element, and not one along each axis.
  const auto* mask = indices.size() == 1 ? std::get_if<Tensor>(indices.data()) : nullptr;
  if (mask != nullptr && mask->dtype() == DType::Bool && mask->rank() > 1 &&
      mask->rank() <= x.rank() && mask->shape() == lengths(x.shape(), 0, mask->rank())) {
    const Shape rows = joined(Shape{mask->size()}, lengths(x.shape(), mask->rank(), x.rank()));
    return getitem(prim::reshape(x, rows), {ravel(*mask)});
  }
  return apart_from(x, Subscript(x, indices).result());
}

Tensors nonzero(const Tensor& x) {
  const OpName name("nonzero");
  if (x.rank() == 0) fail<ShapeError>("a scalar has no positions");
  if (x.is_symbolic()) {
    if (graph::can_read_in_trace()) return nonzero_by_ops(astype(x, DType::Bool));
    fail<TraceError>("the result's shape depends on the values in a traced ", x.spec(),
                     ", which are not known: keep the shape fixed with where()");
  }
  const Tensor mask = astype(x, DType::Bool);
  const std::shared_ptr<const void> values = mask.read();
  const std::int64_t size = mask.size();
  std::vector<std::vector<std::int64_t>> positions(x.rank());
  for (std::int64_t flat = 0; flat < size; ++flat) {
    if (!static_cast<const bool*>(values.get())[flat]) continue;
    std::int64_t rest = flat;
    for (int axis = x.rank() - 1; axis >= 0; --axis) {
      positions[axis].push_back(rest % x.shape()[axis]);
      rest /= x.shape()[axis];
    }
  }
  Tensors result;
  for (const auto& along : positions) {
    result.push_back(Tensor::from_vector(along, {std::ssize(along)}));
  }
  return result;
}

}  // namespace steppe
