// The step of a Gather.
#include <cstring>

#include "cpu/sharing.h"
#include "cpu/steps/index_walk.h"
#include "cpu/steps/kernel.h"
#include "cpu/steps/shuffled_rows.h"
#include "graph/message.h"
#include "graph/primitives/elementwise.h"

namespace steppe::cpu {
namespace {

// Strides count bytes, except that `column_stride` counts elements.
struct GatheredTable {
  const std::byte* start;
  std::int64_t batch_stride, row_stride, column_stride;
  std::int64_t width, row_bytes;
  // Copies a row whose columns are not adjacent.
  graph::TileLoop copy_strided;
};

using GatherLoop = void (*)(const IndexWalk&, runtime::Range, const GatheredTable&, std::byte*);

// `kBytes` is the size of a row that is too short to repay a call of memcpy, or else 0.
template <int kBytes>
void gather_rows(const IndexWalk& walk, runtime::Range some, const GatheredTable& table,
                 std::byte* out) {
  const std::int64_t bytes = kBytes != 0 ? kBytes : table.row_bytes;
  walk(some, [=](std::int64_t position, std::int64_t batch, std::int64_t index, bool is_masked) {
    std::byte* const to = out + position * bytes;
    const std::byte* from = table.start + batch * table.batch_stride + index * table.row_stride;
    is_masked ? std::memset(to, 0, bytes) : std::memcpy(to, from, bytes);
  });
}

void gather_strided_rows(const IndexWalk& walk, runtime::Range some, const GatheredTable& table,
                         std::byte* out) {
  walk(some, [=](std::int64_t position, std::int64_t batch, std::int64_t index, bool is_masked) {
    std::byte* const to = out + position * table.row_bytes;
    const std::byte* from = table.start + batch * table.batch_stride + index * table.row_stride;
    if (is_masked) return void(std::memset(to, 0, table.row_bytes));
    table.copy_strided({.columns = table.width, .out = to, .in = {{from, 0, table.column_stride}}});
  });
}

GatherLoop gather_loop(const GatheredTable& table) {
  if (table.width > 1 && table.column_stride != 1) return gather_strided_rows;
  switch (table.row_bytes) {
    case 1: return gather_rows<1>;
    case 2: return gather_rows<2>;
    case 4: return gather_rows<4>;
    case 8: return gather_rows<8>;
    case 12: return gather_rows<12>;
    case 16: return gather_rows<16>;
    case 32: return gather_rows<32>;
    case 64: return gather_rows<64>;
    default: return gather_rows<0>;
  }
}

// Copying a strided table into C order pays only if most of it is read.
Place as_table(Builder& builder, const Place& place, const graph::IndexedRows& rows) {
  const Shape shape{rows.batch, rows.length, rows.width};
  const auto layout = place.layout.reshaped(shape);
  return layout && rows.count < rows.length ? place.with(*layout) : as_rows(builder, place, shape);
}

}  // namespace

Place emit_gather(Builder& builder, const graph::Node& node, const std::vector<Place>& inputs,
                  const Sink* sink) {
  const graph::IndexedRows rows(node);
  const Place place = as_table(builder, inputs[0], rows);
  const IndexOperands indices(builder, node, inputs[1], inputs.size() > 2 ? &inputs[2] : nullptr);
  Place out = dense_destination(builder, node.spec, sink);
  if (shuffles_rows(node, inputs[1]) && place.strides()[1] == 1) {
    emit_shuffled_rows(builder, node, indices, as_rows(builder, place, {rows.batch, rows.length}),
                       as_rows(builder, out, {rows.batch, rows.count}));
    return out;
  }
  const std::int64_t size = size_of(out.dtype);
  const Shape& strides = place.strides();
  const GatheredTable unbound{.batch_stride = strides[0] * size,
                              .row_stride = strides[1] * size,
                              .column_stride = strides[2],
                              .width = rows.width,
                              .row_bytes = rows.width * size,
                              .copy_strided = graph::plain_cast(out.dtype, out.dtype)};
  const Sharing sharing(builder, cycles_to_move(rows, out.dtype));
  builder.count_elements(element_count(out.shape()));
  builder.emit(
      make_step([unbound, sharing, loop = gather_loop(unbound), count = rows.batch * rows.count,
                 from = builder.use(place, out.spec().bytes()), walk_of = indices.use(builder),
                 to = builder.use(out)](const Frame& frame) {
        GatheredTable table = unbound;
        table.start = frame[from];
        sharing.run(count, 1, [&](runtime::Range some, int) {
          loop(walk_of(frame), some, table, frame[to]);
        });
      }),
      graph::message("gather ", to_string(place), indices.describe(), " -> ", to_string(out),
                     threads_note(sharing.threads)));
  return out;
}

}  // namespace steppe::cpu
