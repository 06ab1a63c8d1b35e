// The steps that work along axes.
#include <algorithm>
#include <limits>
#include <optional>

#include "cpu/loops.h"
#include "cpu/steps/chain.h"
#include "cpu/steps/kernel.h"
#include "graph/message.h"
#include "graph/primitive.h"
#include "graph/primitives/reductions.h"
#include "runtime/processor.h"
#include "runtime/thread_pool.h"

namespace steppe::cpu {
namespace {

using graph::Lanes;
using graph::message;
using graph::Op;
using runtime::Range;

constexpr double kElementsPerCycle = 8;

// A position depends on the order of denormals too, and comparing them is not slow.
class DenormalsKeptFor {
 public:
  explicit DenormalsKeptFor(Op op) {
    if (op == Op::ArgMax || op == Op::ArgSort) saved_ = runtime::keep_denormals();
  }
  ~DenormalsKeptFor() {
    if (saved_) runtime::restore_float_mode(*saved_);
  }
  DenormalsKeptFor(const DenormalsKeptFor&) = delete;
  DenormalsKeptFor& operator=(const DenormalsKeptFor&) = delete;

 private:
  std::optional<std::uint64_t> saved_;
};

std::string describe(Op op, Op fold, const Place& in, const Place& out, int parts) {
  return message(graph::primitive(op).name,
                 op == Op::Reduce ? message(" ", graph::primitive(fold).name) : "", " ",
                 to_string(in), " -> ", to_string(out), threads_note(parts));
}

void emit_plain(Builder& builder, Op op, Op fold, const Lanes& lanes, const Place& given,
                const Place& out) {
  const Place in = in_c_order(builder, given);
  const int parts = builder.parts_for(static_cast<double>(element_count(in.shape())));
  const std::int64_t in_bytes = in.spec().bytes() / lanes.outer;
  const std::int64_t out_bytes = out.spec().bytes() / lanes.outer;
  builder.mark_plain(graph::primitive(op).name);
  builder.emit(make_step([=, kernel = graph::plain_lane_kernel(op), from = builder.use(in),
                          to = builder.use(out)](const Frame& frame) {
                 runtime::parallel(parts, [&](int part) {
                   const DenormalsKeptFor kept(op);
                   const Range share = runtime::share_of(lanes.outer, part, parts);
                   kernel(fold, {lanes.dtype, share.size(), lanes.length, lanes.inner},
                          frame[from] + share.begin * in_bytes,
                          frame[to] + share.begin * out_bytes);
                 });
               }),
               "plain " + describe(op, fold, in, out, parts));
}

// The place as (outer, length, inner), with the last of those axes that is longer than 1 adjacent.
Place as_lanes(Builder& builder, const Place& place, const Lanes& lanes) {
  const Shape shape{lanes.outer, lanes.length, lanes.inner};
  const auto layout = place.layout.reshaped(shape);
  if (layout && layout->strides[lanes.inner == 1 ? 1 : 2] == 1) return place.with(*layout);
  const Place dense = in_c_order(builder, place);
  return dense.with({shape, graph::c_order_strides(shape), dense.layout.offset});
}

// Each lane is a row of a matrix. `op` is Reduce or ArgMax.
void emit_rows(Builder& builder, Op op, Op fold, const Place& in, const Place& out,
               bool accumulate) {
  const FoldKernels* kernels = fold_kernels(in.dtype);
  const std::int64_t rows = in.shape()[0];
  const std::int64_t length = in.shape()[1];
  const std::int64_t stride = in.layout.strides[0];
  const int parts =
      builder.parts_for(static_cast<double>(rows * (length + 64)) / kElementsPerCycle);
  builder.emit(make_step([=, from = builder.use(in), to = builder.use(out),
                          size = size_of(in.dtype)](const Frame& frame) {
                 runtime::parallel(parts, [&](int part) {
                   const DenormalsKeptFor kept(op);
                   const Range share = runtime::share_of(rows, part, parts);
                   const MatrixView matrix{frame[from] + share.begin * stride * size, share.size(),
                                           length, stride, 1};
                   if (op == Op::ArgMax) {
                     kernels->arg_max_each_row(
                         fold, matrix, reinterpret_cast<std::int64_t*>(frame[to]) + share.begin);
                   } else {
                     kernels->fold_each_row(fold, matrix, frame[to] + share.begin * size,
                                            accumulate);
                   }
                 });
               }),
               describe(op, fold, in, out, parts));
}

// Each lane is a column of one of several matrices.
void emit_columns(Builder& builder, Op fold, const Place& in, const Place& out, bool accumulate) {
  const FoldKernels* kernels = fold_kernels(in.dtype);
  const int parts =
      builder.parts_for(static_cast<double>(element_count(in.shape())) / kElementsPerCycle);
  builder.emit(
      make_step([=, shape = in.shape(), strides = in.layout.strides, from = builder.use(in),
                 to = builder.use(out), size = size_of(in.dtype)](const Frame& frame) {
        runtime::parallel(parts, [&](int part) {
          const bool by_matrix = shape[0] >= parts;
          const Range matrices =
              by_matrix ? runtime::share_of(shape[0], part, parts) : Range{0, shape[0]};
          const Range columns = by_matrix
                                    ? Range{0, shape[2]}
                                    : runtime::share_of(shape[2], part, parts, kernels->lanes);
          for (std::int64_t i = matrices.begin; i < matrices.end; ++i) {
            kernels->fold_each_column(fold,
                                      {frame[from] + (i * strides[0] + columns.begin) * size,
                                       shape[1], columns.size(), strides[1], 1},
                                      frame[to] + (i * shape[2] + columns.begin) * size,
                                      accumulate);
          }
        });
      }),
      describe(Op::Reduce, fold, in, out, parts));
}

// Folds the adjacent axes from `first` to `last`.
Place emit_fold(Builder& builder, Op fold, const Place& in, int first, int last, const Sink* sink) {
  TensorSpec spec = in.spec();
  const Lanes lanes = Lanes::along(spec, first, last);
  std::fill(spec.shape.begin() + first, spec.shape.begin() + last + 1, 1);
  builder.count_elements(element_count(in.shape()));
  const bool vectorised = fold_kernels(in.dtype) != nullptr && fold != Op::Mul;
  const bool accumulate = vectorised && fold == Op::Add && sink != nullptr && sink->accumulates() &&
                          sink->place.layout.is_c_order();
  Place out = accumulate ? sink->place : dense_destination(builder, spec, sink);
  if (!vectorised) {
    emit_plain(builder, Op::Reduce, fold, lanes, in, out);
  } else if (lanes.inner == 1) {
    emit_rows(builder, Op::Reduce, fold, as_lanes(builder, in, lanes), out, accumulate);
  } else {
    emit_columns(builder, fold, as_lanes(builder, in, lanes), out, accumulate);
  }
  return out;
}

}  // namespace

Place emit_reduce(Builder& builder, const graph::Node& node, const std::vector<Place>& inputs,
                  const Sink* sink) {
  const std::vector<int>& axes = node.attributes.axes;
  Place place = inputs[0];
  // One run of adjacent axes at a time, from the first.
  for (std::size_t i = 0; i < axes.size(); ++i) {
    const int first = axes[i];
    while (i + 1 < axes.size() && graph::product_of(place.shape(), axes[i] + 1, axes[i + 1]) == 1)
      ++i;
    place = emit_fold(builder, node.attributes.fold, place, first, axes[i],
                      i + 1 == axes.size() ? sink : nullptr);
  }
  return place;
}

Place emit_along_axis(Builder& builder, const graph::Node& node, const std::vector<Place>& inputs,
                      const Sink* sink) {
  const Place& in = inputs[0];
  const Lanes lanes = Lanes::along(in.spec(), node.attributes.axis, node.attributes.axis);
  Place out = dense_destination(builder, node.spec, sink);
  builder.count_elements(element_count(in.shape()));
  if (node.op == Op::ArgMax && fold_kernels(in.dtype) != nullptr && lanes.inner == 1 &&
      lanes.length < std::numeric_limits<std::int32_t>::max() / 2) {
    emit_rows(builder, node.op, node.attributes.fold, as_lanes(builder, in, lanes), out, false);
  } else {
    emit_plain(builder, node.op, node.attributes.fold, lanes, in, out);
  }
  return out;
}

}  // namespace steppe::cpu
