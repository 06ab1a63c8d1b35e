// The steps of Reduce, ArgMax and Cumsum. Vectors run along the op's axis if that is long and
// contiguous, along the later axes if those are long, and otherwise along the earlier axes.
#include <algorithm>

#include "cpu/loops.h"
#include "cpu/sharing.h"
#include "cpu/steps/chain.h"
#include "cpu/steps/kernel.h"
#include "cpu/steps/side_by_side.h"
#include "graph/message.h"
#include "graph/primitive.h"
#include "graph/primitives/reductions.h"
#include "runtime/processor.h"
#include "system/machine.h"

namespace steppe::cpu {
namespace {

using graph::Lanes;
using graph::message;
using graph::Op;
using runtime::Range;

// Items of up to this many elements are transposed to lie side by side, which costs less than a
// call for each. This bound and the next are estimates.
constexpr std::int64_t kSmallItem = 32;
// A Cumsum of few columns waits for each addition, so transposing pays for far larger items.
constexpr std::int64_t kSmallItemToCumsum = 16384;
constexpr std::int64_t kLongestArgMax = (std::int64_t{1} << 30) - 1;

// ArgMax must tell denormals apart, and comparing them is not slow. So they are not flushed
// meanwhile.
class KeepDenormals {
 public:
  KeepDenormals() = default;
  ~KeepDenormals() { runtime::restore_float_mode(saved_); }
  KeepDenormals(const KeepDenormals&) = delete;
  KeepDenormals& operator=(const KeepDenormals&) = delete;

 private:
  std::uint64_t saved_ = runtime::keep_denormals();
};

// Reduce, ArgMax or Cumsum, on a dtype that has kernels for it.
struct AxisWork {
  Op op, fold;
  const AxisKernels* kernels;
  bool accumulate = false;

  void on(const MatrixView& in, std::byte* out, bool each_row) const {
    const AxisKernels& k = *kernels;
    if (op == Op::Reduce)
      return (each_row ? k.fold_each_row : k.fold_each_column)(fold, in, out, accumulate);
    if (op == Op::Cumsum) return (each_row ? k.cumsum_each_row : k.cumsum_each_column)(in, out);
    const KeepDenormals kept;
    (each_row ? k.arg_max_each_row : k.arg_max_each_column)(fold, in,
                                                            reinterpret_cast<std::int64_t*>(out));
  }

  bool goes_side_by_side(const Lanes& lanes) const {
    if (lanes.outer < std::min(kernels->lanes, 8)) return false;
    const std::int64_t item = lanes.length * lanes.inner;
    if (item == 0) return false;
    if (op == Op::Cumsum && lanes.inner < kernels->lanes) return item <= kSmallItemToCumsum;
    // The kernel for rows shares its last steps among several rows, so it wins once a row fills a
    // vector.
    if (op == Op::Reduce && lanes.inner == 1)
      return item < std::min<std::int64_t>(kernels->lanes, kSmallItem);
    return item <= kSmallItem;
  }

  std::string describe(const Place& in, const Place& out, int parts) const {
    return message(graph::primitive(op).name,
                   op == Op::Reduce ? message(" ", graph::primitive(fold).name) : "", " ",
                   to_string(in), " -> ", to_string(out), threads_note(parts));
  }
};

double cycles_to_visit(const Place& place) {
  return static_cast<double>(element_count(place.shape())) / system::rates().cheap_elements;
}

// Views the place as (outer, length, inner), contiguous along `inner`, or along `length` if `inner`
// is 1. It is copied if no view is.
Place as_lanes(Builder& builder, const Place& place, const Lanes& lanes) {
  const Shape shape{lanes.outer, lanes.length, lanes.inner};
  const auto layout = place.layout.reshaped(shape);
  if (layout && layout->strides[lanes.inner == 1 ? 1 : 2] == 1) return place.with(*layout);
  const Place dense = in_c_order(builder, place);
  return dense.with({shape, graph::c_order_strides(shape), dense.layout.offset});
}

// The axes before `first` are the batch.
void emit_side_by_side(Builder& builder, const AxisWork& work, const Lanes& lanes, int first,
                       const Place& in, const Place& out) {
  const std::int64_t item = lanes.length * lanes.inner;
  const Blocks blocks(builder, lanes.outer,
                      block_width((in.spec().bytes() + out.spec().bytes()) / lanes.outer),
                      static_cast<double>(item) / 2);
  const SideBySide terms(builder, in, first), results(builder, out, first);
  const std::int64_t split = terms.bytes(blocks.width());
  builder.need_scratch(split + results.bytes(blocks.width()));
  builder.emit(make_step([=](const Frame& frame) {
                 blocks.run(frame, [&](std::byte* scratch, Range items) {
                   const std::int64_t columns = lanes.inner * items.size();
                   terms.gather(frame, items, scratch, items.size());
                   work.on({scratch, lanes.length, columns, columns, 1}, scratch + split, false);
                   results.scatter(scratch + split, items.size(), items, frame);
                 });
               }),
               work.describe(in, out, blocks.parts()));
}

// For lanes that are the rows of a matrix.
void emit_rows(Builder& builder, const AxisWork& work, const Place& in, const Place& out) {
  const std::int64_t rows = in.shape()[0], length = in.shape()[1], stride = in.layout.strides[0];
  const Sharing sharing(builder,
                        static_cast<double>(rows * (length + 64)) / system::rates().cheap_elements);
  builder.emit(
      make_step([=, from = builder.use(in), to = builder.use(out), size = size_of(in.dtype),
                 out_bytes = out.spec().bytes() / rows](const Frame& frame) {
        sharing.run(rows, 1, [&](Range share, int) {
          work.on({frame[from] + share.begin * stride * size, share.size(), length, stride, 1},
                  frame[to] + share.begin * out_bytes, true);
        });
      }),
      work.describe(in, out, sharing.threads));
}

// For lanes that are the columns of several matrices.
void emit_columns(Builder& builder, const AxisWork& work, const Place& in, const Place& out) {
  const int threads = builder.parts_for(cycles_to_visit(in));
  const bool by_matrix = in.shape()[0] >= threads;
  // When columns are divided, there is one tile for each thread, since more tiles would read
  // shorter runs.
  const Sharing sharing(builder, cycles_to_visit(in), by_matrix ? in.shape()[0] : threads);
  builder.emit(
      make_step([=, shape = in.shape(), strides = in.layout.strides, from = builder.use(in),
                 to = builder.use(out), size = size_of(in.dtype), out_size = size_of(out.dtype),
                 out_bytes = out.spec().bytes() / in.shape()[0]](const Frame& frame) {
        sharing.run([&](int tile, int) {
          const Range matrices =
              by_matrix ? runtime::share_of(shape[0], tile, sharing.tiles) : Range{0, shape[0]};
          const Range columns =
              by_matrix ? Range{0, shape[2]}
                        : runtime::share_of(shape[2], tile, sharing.tiles, work.kernels->lanes);
          for (std::int64_t i = matrices.begin; i < matrices.end; ++i) {
            work.on({frame[from] + (i * strides[0] + columns.begin) * size, shape[1],
                     columns.size(), strides[1], 1},
                    frame[to] + i * out_bytes + columns.begin * out_size, false);
          }
        });
      }),
      work.describe(in, out, sharing.threads));
}

// For one matrix with too few columns to divide among threads. Each tile folds some of the rows,
// and the partial results are folded in order.
void emit_in_shares(Builder& builder, const AxisWork& work, const Place& in, const Place& out) {
  const std::int64_t length = in.shape()[1], columns = in.shape()[2], stride = in.strides()[1];
  const Sharing sharing(builder, cycles_to_visit(in), length);
  const std::int64_t room = (out.spec().bytes() + 63) / 64 * 64;
  const Operand shares = builder.use(builder.allocate({DType::UInt8, {sharing.tiles, room}}), 0);
  builder.emit(make_step([=, from = builder.use(in), to = builder.use(out),
                          size = size_of(in.dtype)](const Frame& frame) {
                 sharing.run([&](int tile, int) {
                   const Range share = runtime::share_of(length, tile, sharing.tiles);
                   const std::byte* const start = frame[from] + share.begin * stride * size;
                   AxisWork{work.op, work.fold, work.kernels}.on(
                       columns == 1 ? MatrixView{start, 1, share.size(), 0, 1}
                                    : MatrixView{start, share.size(), columns, stride, 1},
                       frame[shares] + tile * room, columns == 1);
                 });
                 for (int tile = 0; tile < sharing.tiles; ++tile) {
                   work.kernels->fold_each_column(
                       work.fold, {frame[shares] + tile * room, 1, columns, columns, 1}, frame[to],
                       work.accumulate || tile > 0);
                 }
               }),
               work.describe(in, out, sharing.threads));
}

// A product of floats is taken in float64, so that it overflows only if its result does.
DType dtype_to_work_in(Op op, Op fold, DType dtype) {
  if (op == Op::Reduce && fold == Op::Mul && is_float(dtype)) return DType::Float64;
  if (is_half(dtype)) return DType::Float32;
  const bool widens =
      op == Op::ArgMax ? size_of(dtype) < 4 : op == Op::Cumsum && dtype == DType::Bool;
  return widens ? DType::Int32 : dtype;
}

// Works along the adjacent axes from `first` to `last`.
Place emit_along(Builder& builder, Op op, Op fold, const Place& in, int first, int last,
                 const Sink* sink) {
  TensorSpec spec{op == Op::ArgMax ? DType::Int64 : in.dtype, in.shape()};
  if (op != Op::Cumsum) std::fill(spec.shape.begin() + first, spec.shape.begin() + last + 1, 1);
  if (element_count(spec.shape) == 0) return dense_destination(builder, spec, sink);
  if (const DType wide = dtype_to_work_in(op, fold, in.dtype); wide != in.dtype) {
    Place result = emit_along(builder, op, fold, as_dtype(builder, in, wide), first, last,
                              op == Op::ArgMax ? sink : nullptr);
    return as_dtype(builder, result, spec.dtype);
  }
  const Lanes lanes = Lanes::along(in.spec(), first, last);
  const bool is_bool = in.dtype == DType::Bool;
  AxisWork work{op, fold, kernels().along_axis(is_bool ? DType::UInt8 : in.dtype)};
  if (is_bool && (fold == Op::Add || lanes.length > 0))
    work.fold = fold == Op::Add || fold == Op::Max ? Op::Max : Op::Min;
  const bool side_by_side = work.goes_side_by_side(lanes);
  work.accumulate = op == Op::Reduce && work.fold == Op::Add && !side_by_side && sink != nullptr &&
                    sink->accumulates() && sink->place.layout.is_c_order();
  Place out = work.accumulate ? sink->place : dense_destination(builder, spec, sink);
  Place terms =
      side_by_side
          ? in
          : as_lanes(builder, op == Op::Cumsum && lanes.inner > 1 ? in_c_order(builder, in) : in,
                     lanes);
  // A few long columns are transposed into rows.
  if (op == Op::ArgMax && !side_by_side && lanes.inner > 1 &&
      2 * lanes.inner <= work.kernels->lanes) {
    const Place rows = terms.with(terms.layout.transposed({0, 2, 1}));
    terms = as_lanes(builder, rows, Lanes::along(rows.spec(), 2, 2));
  }
  builder.count_elements(element_count(in.shape()));
  const int parts = builder.parts_for(cycles_to_visit(in));
  if (side_by_side) {
    emit_side_by_side(builder, work, lanes, first, terms, out);
  } else if (op == Op::Reduce && parts > 1 && lanes.outer == 1 &&
             lanes.inner < parts * work.kernels->lanes) {
    emit_in_shares(builder, work, terms, out);
  } else {
    (terms.shape()[2] == 1 ? emit_rows : emit_columns)(builder, work, terms, out);
  }
  return out;
}

// A fold of a few short rows runs as a chain on those rows, which saves a call for each. The bounds
// are estimates.
bool folds_few_rows(const graph::Node& node) {
  constexpr std::int64_t kMostTerms = 4, kLeastColumns = 4, kMostColumns = 64;
  const Tensor& terms = node.inputs[0];
  const std::int64_t columns =
      graph::product_of(terms.shape(), node.attributes.axes.back() + 1, terms.rank());
  return fold_kernels(terms.dtype()) != nullptr && node.attributes.fold != Op::Mul &&
         terms.size() > element_count(node.spec.shape) &&
         terms.size() <= kMostTerms * element_count(node.spec.shape) && columns >= kLeastColumns &&
         columns <= kMostColumns;
}

Place emit_few_rows(Builder& builder, const graph::Node& node, const Place& in, const Sink* sink) {
  Places terms{in};
  for (const int axis : node.attributes.axes) {
    for (const Place& some : std::exchange(terms, {})) {
      for (std::int64_t i = 0; i < some.shape()[axis]; ++i)
        terms.push_back(some.with(some.layout.along(axis, i, 1)));
    }
  }
  const Op fold = node.attributes.fold;
  Place out = dense_destination(builder, node.spec, sink);
  Chain chain(out.shape());
  int total = chain.input(terms[0]);
  for (std::size_t i = 1; i < terms.size(); ++i) {
    total = chain.apply(graph::primitive(fold).name, elementwise_loop(fold, in.dtype),
                        {total, chain.input(terms[i])}, in.dtype, std::nullopt);
  }
  chain.place_newest(total, out);
  chain.emit(builder);
  return out;
}

}  // namespace

Place emit_reduce(Builder& builder, const graph::Node& node, const std::vector<Place>& inputs,
                  const Sink* sink) {
  const std::vector<int>& axes = node.attributes.axes;
  if (!axes.empty() && folds_few_rows(node)) return emit_few_rows(builder, node, inputs[0], sink);
  Place place = inputs[0];
  // Reduces one run of adjacent axes at a time.
  for (std::size_t i = 0; i < axes.size(); ++i) {
    const int first = axes[i];
    while (i + 1 < axes.size() && graph::product_of(place.shape(), axes[i] + 1, axes[i + 1]) == 1)
      ++i;
    place = emit_along(builder, Op::Reduce, node.attributes.fold, place, first, axes[i],
                       i + 1 == axes.size() ? sink : nullptr);
  }
  return place;
}

Place emit_along_axis(Builder& builder, const graph::Node& node, const std::vector<Place>& inputs,
                      const Sink* sink) {
  const int axis = node.attributes.axis;
  if (node.op == Op::ArgMax && inputs[0].shape()[axis] > kLongestArgMax)
    return emit_reference(builder, node, inputs, sink);
  return emit_along(builder, node.op, node.attributes.fold, inputs[0], axis, axis, sink);
}

}  // namespace steppe::cpu
