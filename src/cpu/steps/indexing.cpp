// The steps that make indices or follow them.
#include "graph/primitives/indexing.h"

#include <cstring>
#include <optional>

#include "cpu/loops.h"
#include "cpu/steps/busy_rows.h"
#include "cpu/steps/chain.h"
#include "cpu/steps/kernel.h"
#include "cpu/steps/spill.h"
#include "graph/element_types.h"
#include "graph/message.h"
#include "runtime/thread_pool.h"

namespace steppe::cpu {
namespace {

using graph::IndexedRows;
using graph::message;
using graph::Op;
using runtime::Range;

constexpr double kCyclesPerRow = 4;
constexpr double kBytesPerCycle = 16;

// The place as (rows, width), with each row's elements adjacent.
Place as_rows(Builder& builder, const Place& place, std::int64_t rows, std::int64_t width) {
  const auto layout = place.layout.reshaped({rows, width});
  if (layout && (width == 1 || layout->strides[1] == 1)) return place.with(*layout);
  const Place dense = in_c_order(builder, place);
  return dense.with({{rows, width}, {width, 1}, dense.layout.offset});
}

int parts_to_move(const Builder& builder, const IndexedRows& rows, std::int64_t row_bytes) {
  return builder.parts_for(static_cast<double>(rows.batch * rows.count) *
                           (kCyclesPerRow + static_cast<double>(row_bytes) / kBytesPerCycle));
}

// The rows that indices name in turn, without the division that IndexedRows::row takes for each.
// It has a copy of `rows`, so that stores cannot alias it.
class RowWalk {
 public:
  RowWalk(const IndexedRows& rows, const std::byte* indices, std::int64_t position)
      : one_table_(rows), indices_(indices), position_(position), batch_end_(rows.count) {
    one_table_.batch = 1;
    if (position < batch_end_ || position == 0) return;
    first_row_ = position / rows.count * rows.length;
    batch_end_ += position / rows.count * rows.count;
  }

  std::int64_t next() {
    if (position_ == batch_end_) {
      batch_end_ += one_table_.count;
      first_row_ += one_table_.length;
    }
    return first_row_ + one_table_.row(indices_, position_++);
  }

 private:
  IndexedRows one_table_;
  const std::byte* indices_;
  std::int64_t position_, batch_end_, first_row_ = 0;
};

// `kBytes` is a row's size where that is a single element, and else 0.
template <int kBytes>
void copy_rows(const IndexedRows& rows, Range share, const std::byte* indices,
               const std::byte* table, std::int64_t stride, std::byte* out, std::int64_t bytes) {
  if (kBytes != 0) bytes = kBytes;
  RowWalk walk(rows, indices, share.begin);
  for (std::int64_t i = share.begin; i < share.end; ++i) {
    std::memcpy(out + i * bytes, table + walk.next() * stride, bytes);
  }
}

// Adds single elements, for which calling a vector loop would be nearly all of the cost.
template <class T>
void add_elements(const IndexedRows& rows, Range some, const std::byte* indices,
                  const void* updates, std::int64_t stride, std::byte* table) {
  RowWalk walk(rows, indices, some.begin);
  for (std::int64_t i = some.begin; i < some.end; ++i) {
    reinterpret_cast<T*>(table)[walk.next()] += static_cast<const T*>(updates)[i * stride];
  }
}

void add_indexed_rows(const FoldKernels& kernels, const IndexedRows& rows, Range some,
                      const std::byte* indices, MatrixView updates, std::int64_t element_bytes,
                      std::byte* table) {
  if (rows.width == 1) {
    const auto add = element_bytes == sizeof(float) ? add_elements<float> : add_elements<double>;
    return add(rows, some, indices, updates.data, updates.row_stride, table);
  }
  constexpr std::int64_t kAtOnce = 128;
  std::int64_t starts[kAtOnce];
  RowWalk walk(rows, indices, some.begin);
  const auto* const all = static_cast<const std::byte*>(updates.data);
  for (std::int64_t first = some.begin; first < some.end; first += kAtOnce) {
    updates.data = all + first * updates.row_stride * element_bytes;
    updates.rows = std::min(kAtOnce, some.end - first);
    for (std::int64_t i = 0; i < updates.rows; ++i) starts[i] = walk.next() * rows.width;
    kernels.add_rows(updates, starts, table);
  }
}

}  // namespace

Place emit_gather(Builder& builder, const graph::Node& node, const std::vector<Place>& inputs,
                  const Sink* sink) {
  const IndexedRows rows(node);
  const Place table = as_rows(builder, inputs[0], rows.batch * rows.length, rows.width);
  const Place indices = in_c_order(builder, inputs[1]);
  Place out = dense_destination(builder, node.spec, sink);
  const std::int64_t bytes = rows.width * size_of(out.dtype);
  const std::int64_t stride = table.layout.strides[0] * size_of(out.dtype);
  const int parts = parts_to_move(builder, rows, bytes);
  builder.count_elements(element_count(out.shape()));
  builder.emit(
      make_step([=, from = builder.use(table, out.spec().bytes()), at = builder.use(indices),
                 to = builder.use(out)](const Frame& frame) {
        runtime::parallel(parts, [&](int part) {
          const Range share = runtime::share_of(rows.batch * rows.count, part, parts);
          const auto copy = bytes == 4 ? copy_rows<4> : bytes == 8 ? copy_rows<8> : copy_rows<0>;
          copy(rows, share, frame[at], frame[from], stride, frame[to], bytes);
        });
      }),
      message("gather ", to_string(table), " at ", to_string(indices), " -> ", to_string(out),
              threads_note(parts)));
  return out;
}

Place emit_scatter(Builder& builder, const graph::Node& node, const std::vector<Place>& inputs,
                   const Sink* sink) {
  const IndexedRows rows(node);
  const Op fold = node.attributes.fold;
  const DType dtype = node.spec.dtype;
  const Place indices = in_c_order(builder, inputs[1]);
  const Place updates = as_rows(builder, inputs[2], rows.batch * rows.count, rows.width);
  const bool accumulates =
      fold == Op::Add && sink != nullptr && sink->accumulates() && sink->place.layout.is_c_order();
  Place out = accumulates ? sink->place : dense_destination(builder, node.spec, sink);
  if (!accumulates) {
    emit_copy_unless_same(builder, inputs[0], out);
  } else if (!graph::is_zeros(node.inputs[0])) {
    emit_add(builder, inputs[0], out);
  }

  const std::int64_t size = size_of(dtype);
  const std::int64_t stride = updates.layout.strides[0];
  // Threads take columns, so that rows with the same index are still folded in order.
  const std::int64_t line = 64 / size;
  const int parts = rows.width < 8 * line ? 1 : parts_to_move(builder, rows, rows.width * size);
  const graph::TileLoop loop =
      fold == Op::Identity ? cast_loop(dtype, dtype) : elementwise_loop(fold, dtype);
  const FoldKernels* adders = fold == Op::Add ? fold_kernels(dtype) : nullptr;
  const std::int64_t count = rows.batch * rows.count;
  std::optional<Operand> room;
  std::int64_t room_each = 0;
  if (fold == Op::Add && dtype == DType::Float32 && rows.count > kMostAdditions) {
    const std::int64_t columns = std::min(rows.width, rows.width / parts + 2 * line);
    room_each = (BusyRows::bytes_for(count, columns) + 63) / 64 * 64;
    room = builder.use(builder.allocate({DType::UInt8, {parts, room_each}}), 0);
  }
  builder.count_elements(element_count(updates.shape()));
  builder.emit(
      make_step([=, from = builder.use(updates), at = builder.use(indices),
                 to = builder.use(out, 2 * updates.spec().bytes())](const Frame& frame) {
        runtime::parallel(parts, [&](int part) {
          const Range columns = runtime::share_of(rows.width, part, parts, line);
          if (adders != nullptr) {
            const std::int64_t skipped = columns.begin * size;
            const auto add = [&](Range some) {
              add_indexed_rows(*adders, rows, some, frame[at],
                               {frame[from] + skipped, count, columns.size(), stride, 1}, size,
                               frame[to] + skipped);
            };
            if (!room) return add({0, count});
            BusyRows busy(count, frame[to], rows.width, columns, frame[*room] + part * room_each);
            for (Range some = busy.next_stretch(); some.size() > 0; some = busy.next_stretch()) {
              add(some);
              busy.set_aside(rows.row(frame[at], some.end - 1));
            }
            return busy.finish();
          }
          for (std::int64_t i = 0; i < count; ++i) {
            std::byte* const target =
                frame[to] + (rows.row(frame[at], i) * rows.width + columns.begin) * size;
            const std::byte* const update = frame[from] + (i * stride + columns.begin) * size;
            loop({.columns = columns.size(), .out = target, .in = {{update}, {target}}});
          }
        });
      }),
      message("scatter ", to_string(updates), " at ", to_string(indices), " -> ", to_string(out),
              threads_note(parts)));
  return out;
}

void emit_index_check(Builder& builder, const graph::Node& scatter, const Place& indices) {
  const Place dense = in_c_order(builder, indices);
  builder.emit(
      make_step([rows = IndexedRows(scatter), at = builder.use(dense)](const Frame& frame) {
        for (std::int64_t i = 0; i < rows.batch * rows.count; ++i) rows.row(frame[at], i);
      }),
      "check indices " + to_string(dense));
}

Place emit_iota(Builder& builder, const graph::Node& node, const std::vector<Place>&,
                const Sink* sink) {
  Place out = dense_destination(builder, node.spec, sink);
  builder.emit(make_step([dtype = out.dtype, count = out.shape()[0],
                          to = builder.use(out)](const Frame& frame) {
                 graph::visit_dtype(dtype, [&]<class T>(T) {
                   T* const values = reinterpret_cast<T*>(frame[to]);
                   for (std::int64_t i = 0; i < count; ++i) values[i] = graph::convert<T>(i);
                 });
               }),
               "iota -> " + to_string(out));
  return out;
}

}  // namespace steppe::cpu
