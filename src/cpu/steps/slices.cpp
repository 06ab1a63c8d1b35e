// The steps that move a block whose place may be known only at run time.
#include "cpu/steps/slices.h"

#include <cstring>

#include "cpu/loops.h"
#include "cpu/sharing.h"
#include "cpu/steps/chain.h"
#include "cpu/steps/kernel.h"
#include "graph/message.h"
#include "graph/primitive.h"
#include "graph/primitives/indexing.h"
#include "graph/primitives/slices.h"
#include "system/machine.h"

namespace steppe::cpu {
namespace {

// Copies or adds the elements of one layout to those of another, in rows that are as long as
// possible.
class BlockMove {
 public:
  BlockMove(DType dtype, bool adds, const graph::Layout& from, const graph::Layout& to)
      : loop_(adds ? elementwise_loop(graph::Op::Add, dtype) : cast_loop(dtype, dtype)),
        size_(size_of(dtype)) {
    for (std::size_t i = 0; i < to.shape.size(); ++i) {
      const Axis next{to.shape[i], from.strides[i], to.strides[i]};
      if (next.length == 1) continue;
      if (!axes_.empty() && axes_.back().from == next.from * next.length &&
          axes_.back().to == next.to * next.length) {
        axes_.back() = {axes_.back().length * next.length, next.from, next.to};
      } else {
        axes_.push_back(next);
      }
    }
    if (axes_.empty() || axes_.back().to != 1 || (axes_.back().from != 0 && axes_.back().from != 1))
      axes_.push_back({1, 1, 1});
  }

  void run(int part, int parts, const std::byte* from, std::byte* to) const {
    run_along(0,
              parts == 1 ? runtime::Range{0, axes_[0].length}
                         : runtime::share_of(axes_[0].length, part, parts),
              from, to);
  }

 private:
  struct Axis {
    std::int64_t length, from, to;
  };

  void run_along(std::size_t number, runtime::Range range, const std::byte* from,
                 std::byte* to) const {
    const Axis& axis = axes_[number];
    if (number + 2 < axes_.size()) {
      for (std::int64_t i = range.begin; i < range.end; ++i)
        run_along(number + 1, {0, axes_[number + 1].length}, from + i * axis.from * size_,
                  to + i * axis.to * size_);
      return;
    }
    if (range.size() == 0) return;
    from += range.begin * axis.from * size_;
    to += range.begin * axis.to * size_;
    const bool is_one_row = number + 1 == axes_.size();
    loop_({.rows = is_one_row ? 1 : range.size(),
           .columns = is_one_row ? range.size() : axes_.back().length,
           .out = to,
           .out_row_stride = axis.to,
           .in = {{from, axis.from, axes_.back().from}, {to, axis.to}}});
  }

  graph::TileLoop loop_;
  std::int64_t size_;
  std::vector<Axis> axes_;
};

// Nearly all indices lie in [0, starts), and so need neither wrapping nor an error.
template <class Index>
void copy_checked(const graph::CheckedIndices& checked, std::uint64_t starts, const std::byte* from,
                  std::int64_t count, std::byte* to) {
  for (std::int64_t i = 0; i < count; ++i) {
    std::int64_t index = reinterpret_cast<const Index*>(from)[i];
    if (static_cast<std::uint64_t>(index) >= starts) [[unlikely]]
      index = checked.at(from, i);
    reinterpret_cast<std::int64_t*>(to)[i] = index;
  }
}

}  // namespace

void emit_block_move(Builder& builder, const graph::Node& node, const Places& inputs,
                     const Place& whole, const Place& part, BlockMode mode) {
  const std::int64_t bytes = part.spec().bytes();
  if (bytes == 0) return;
  const graph::BlockWindow window(node, whole.layout);
  std::vector<std::pair<Operand, graph::BlockWindow::Shift>> shifts;
  std::string at;
  for (std::size_t i = 0; i < window.shifts.size(); ++i) {
    const Place& offset = inputs[inputs.size() - window.shifts.size() + i];
    shifts.emplace_back(builder.use(offset), window.shifts[i]);
    at += " at " + to_string(offset);
  }
  const bool writes = mode != BlockMode::Read;
  const BlockMove move(part.dtype, mode == BlockMode::Add, writes ? part.layout : window.layout,
                       writes ? window.layout : part.layout);
  const Place block = whole.with(window.layout);
  const Sharing sharing(builder, static_cast<double>(bytes) / system::rates().copied_bytes());
  builder.count_elements(element_count(part.shape()));
  builder.emit(
      make_step([=, first = builder.use(block), other = builder.use(part),
                 size = size_of(part.dtype)](const Frame& frame) {
        std::byte* inside = frame[first];
        for (const auto& [offset, shift] : shifts)
          inside += shift.by(*reinterpret_cast<const std::int64_t*>(frame[offset])) * size;
        std::byte* const outside = frame[other];
        sharing.run([&](int tile, int) {
          move.run(tile, sharing.tiles, writes ? outside : inside, writes ? inside : outside);
        });
      }),
      writes ? graph::message("update_slice ", to_string(part), " -> ", to_string(block), at,
                              threads_note(sharing.threads))
             : graph::message("slice_at ", to_string(block), at, " -> ", to_string(part),
                              threads_note(sharing.threads)));
}

void emit_copy_unless_same(Builder& builder, const Place& from, const Place& to) {
  if (from == to) return;
  if (!from.is_dense() || !to.is_dense() || builder.is_in_loop())
    return emit_copy(builder, from, to);
  const std::int64_t bytes = to.spec().bytes();
  const Sharing sharing(builder, static_cast<double>(bytes) / system::rates().copied_bytes());
  builder.emit(make_step([source = builder.use(from, 0), target = builder.use(to, 0), bytes,
                          sharing](const Frame& frame) {
                 if (frame[source] == frame[target]) return;
                 sharing.run(bytes, 64, [&](runtime::Range some, int) {
                   std::memcpy(frame[target] + some.begin, frame[source] + some.begin, some.size());
                 });
               }),
               graph::message("copy unless in place ", to_string(from), " -> ", to_string(to)));
}

Place emit_slice_at(Builder& builder, const graph::Node& node, const std::vector<Place>& inputs,
                    const Sink* sink) {
  Place out = dense_destination(builder, node.spec, sink);
  emit_block_move(builder, node, inputs, inputs[0], out, BlockMode::Read);
  return out;
}

Place emit_update_slice(Builder& builder, const graph::Node& node, const std::vector<Place>& inputs,
                        const Sink* sink) {
  const bool fits =
      sink != nullptr && (!sink->accumulates() || node.attributes.fold == graph::Op::Add);
  Place out = fits ? sink->place : builder.allocate(node.spec);
  if (inputs[0] != out) {
    if (!fits || !sink->accumulates()) {
      emit_copy(builder, inputs[0], out);
    } else if (!graph::is_zeros(node.inputs[0])) {
      emit_add(builder, inputs[0], out);
    }
  }
  emit_block_move(builder, node, inputs, out, inputs[1],
                  node.attributes.fold == graph::Op::Add ? BlockMode::Add : BlockMode::Write);
  return out;
}

Place emit_check_index(Builder& builder, const graph::Node& node, const std::vector<Place>& inputs,
                       const Sink* sink) {
  const Place indices = in_c_order(builder, inputs[0]);
  Place out = dense_destination(builder, node.spec, sink);
  const std::int64_t count = element_count(out.shape());
  builder.count_elements(count);
  const graph::IndexRange range = graph::primitive(node.op).index_range(node);
  const std::int64_t starts = std::max<std::int64_t>(range.length - range.extent + 1, 0);
  const auto loop =
      indices.dtype == DType::Int64 ? copy_checked<std::int64_t> : copy_checked<std::int32_t>;
  builder.emit(make_step([checked = graph::CheckedIndices(node), loop, count, starts,
                          from = builder.use(indices), to = builder.use(out)](const Frame& frame) {
                 loop(checked, starts, frame[from], count, frame[to]);
               }),
               graph::message("check_index ", to_string(indices), " -> ", to_string(out)));
  return out;
}

}  // namespace steppe::cpu
