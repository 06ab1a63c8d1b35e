#include "gpu/sweeps/draws.h"

#include <algorithm>

#include "gpu/sweeps/conditions.h"
#include "graph/prim.h"

namespace steppe::gpu {
namespace {

using graph::message;
using graph::Op;

constexpr int kWordBits = 16;

}  // namespace

Tensor draws_in(const Sweep& sweep) {
  // The bits may take twice the memory of a float32 operand.
  constexpr std::int64_t kMostBitsPerElement = 64;
  std::int64_t depth = 0;
  for (const Tensor& operand : sweep.other_operands) depth = std::max(depth, depth_of(operand));
  if (std::min(sweep.axes.own_length(), sweep.axes.other_length()) > kMostBitsPerElement * depth)
    return {};
  const auto found = std::ranges::find_if(sweep.nodes, [&](const Tensor& node) {
    return node.dtype() == DType::Bool && is_random(node) && needs_no_scores(node) &&
           sweep.axes.sides_of(node) == kBoth;
  });
  return found == sweep.nodes.end() ? Tensor() : *found;
}

Tensor packed(const Tensor& draws, const SweepAxes& axes, const graph::NodeMap<Tensor>& stored) {
  const Tensor bits = prim::cast(in_tiles(draws, axes, kWordBits, 1, stored), DType::UInt16);
  const Tensor places = prim::reshape(prim::iota(DType::UInt16, kWordBits), {kWordBits, 1});
  const Tensor terms = prim::apply(Op::ShiftLeft, {bits, prim::broadcast(places, bits.shape())});
  return prim::reshape(prim::reduce(Op::Add, terms, {axes.first_own + 2}),
                       graph::part_of(bits.shape(), 0, axes.first_own + 2));
}

DrawTiles::DrawTiles(TileCode& code, Place bits, Sides side)
    : c_(code),
      bits_(std::move(bits)),
      side_(side),
      across_(side == kOwn ? code.tiling.columns : code.tiling.rows()),
      count_(code.tiling.rows() * code.tiling.columns / kWordBits),
      memory_(code.s.shared(DType::UInt16, 2 * count_)) {}

Code DrawTiles::fetch(const Code& batch, const Code& first_row, const Code& first_column) {
  Source& s = c_.s;
  const std::int64_t each = ceil_div(count_, c_.tiling.threads());
  const int axis = c_.sweep.axes.first_own;
  const auto offset = [&](int along, const Code& position) {
    return s.index("min((I)(", position, "), ", s.word(bits_.shape()[along]), " - 1) * ",
                   s.word(bits_.strides()[along]));
  };
  const Code start = c_.batch_offset(bits_, batch);
  Code words = c_.array("u16", {each});
  c_.unrolled(each, [&](const Code& n) {
    const Code own = s.let("u32", "THREAD + ", n, " * THREADS");
    const Code down = offset(axis, message(side_ == kOwn ? first_row : first_column, " / ",
                                           kWordBits, " + ", own, " / ", across_));
    const Code along = offset(
        axis + 1, message(side_ == kOwn ? first_column : first_row, " + ", own, " % ", across_));
    s.line(at(words, n), " = ", s.load(bits_, message(start, " + ", down, " + ", along)), ";");
  });
  return words;
}

void DrawTiles::put(const Code& fetched, const Code& turn) {
  c_.unrolled(ceil_div(count_, c_.tiling.threads()), [&](const Code& n) {
    const Code own = c_.s.index("THREAD + ", n, " * THREADS");
    c_.s.line("if (", own, " < ", count_, ") ", memory_, "[", turn, " * ", count_, " + ", own,
              "] = ", at(fetched, n), ";");
  });
}

Code DrawTiles::draw(const Code& row, const Code& column, const Code& turn) const {
  const Code bit = c_.s.let("u32", side_ == kOwn ? row : column);
  return c_.s.let("u8", "(", memory_, "[", turn, " * ", count_, " + ", bit, " / ", kWordBits, " * ",
                  across_, " + ", side_ == kOwn ? column : row, "] & 1u << ", bit, " % ", kWordBits,
                  ") != 0");
}

}  // namespace steppe::gpu
