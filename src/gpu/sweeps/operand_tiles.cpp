#include "gpu/sweeps/operand_tiles.h"

#include <algorithm>
#include <bit>
#include <numeric>

#include "gpu/kernels/kernels.h"

namespace steppe::gpu {
namespace {

using graph::message;

// The longest run of adjacent elements, up to 16 bytes, that is always aligned to its own size.
int aligned_run(const Place& place) {
  if (place.strides().back() != 1) return 1;
  std::int64_t run = std::gcd(16 / size_of(place.dtype), place.shape().back());
  run = std::gcd(run, alignment_of(place) / size_of(place.dtype));
  for (std::size_t axis = 0; axis + 1 < place.shape().size(); ++axis)
    run = std::gcd(run, place.strides()[axis]);
  return static_cast<int>(run);
}

// The bits, in that dtype, of the smallest value that is not under `magnitude`, which is a power of
// two.
std::uint32_t bits_of(float magnitude, DType dtype) {
  const auto bits = std::bit_cast<std::uint32_t>(magnitude);
  if (dtype != DType::Float16) return dtype == DType::BFloat16 ? bits >> 16 : bits;
  return std::min((bits >> 23) - 127 + 15, 31U) << 10;
}

}  // namespace

OperandTiles::OperandTiles(TileCode& code) : c_(code) {
  for (const Tensor& operand : c_.sweep.own_operands) add(operand, kOwn);
  for (const Tensor& operand : c_.sweep.other_operands) add(operand, kOther);
}

void OperandTiles::add(const Tensor& parameter, Sides side) {
  const Place& given = c_.place_of(parameter);
  const SweepAxes& axes = c_.sweep.axes;
  const std::int64_t size = size_of(given.dtype);
  const bool is_copied = c_.is_cuda() && given.kind == Place::Kind::Memory &&
                         size == c_.tiling.element_bytes() && aligned_run(given) * size >= 4;
  graph::Layout layout = given.layout;
  const int skipped = side == kOwn ? 0 : axes.first_other - axes.first_own;
  layout.shape.insert(layout.shape.begin() + axes.first_own, skipped, 1);
  layout.strides.insert(layout.strides.begin() + axes.first_own, skipped, 0);
  const Code memory =
      c_.s.shared(c_.tiling.on_tensor_cores ? DType::UInt16 : DType::Float32,
                  (side == kOwn ? 1 : 2) * rows_of(side) * c_.tiling.pitch(parameter));
  operands_.push_back({parameter, side, given.with(layout), given.strides().back(),
                       is_copied ? aligned_run(given) : 0, memory});
}

const OperandTiles::Operand& OperandTiles::find(const Tensor& parameter, Sides side) const {
  return *std::ranges::find_if(
      operands_, [&](const Operand& x) { return x.parameter.is(parameter) && x.side == side; });
}

void OperandTiles::set_batch(const Code& batch) {
  for (Operand& operand : operands_) operand.batch_offset = c_.batch_offset(operand.place, batch);
}

OperandTiles::Tile OperandTiles::tile_of(const Tensor& operand, Sides side,
                                         const Code& turn) const {
  const int pitch = c_.tiling.pitch(operand);
  return {find(operand, side).memory,
          side == kOwn ? "0" : message("(", turn, ") * ", rows_of(side) * pitch),
          static_cast<int>(depth_of(operand)), c_.tiling.padded(operand), pitch};
}

void OperandTiles::for_runs(const Operand& operand, int run, const Code& first,
                            const Visit& visit) {
  Source& s = c_.s;
  const int rows = rows_of(operand.side), threads = c_.tiling.threads();
  const int runs = c_.tiling.padded(operand.parameter) / run, count = rows * runs;
  const auto rounds = static_cast<int>(ceil_div(count, threads));
  const auto round = [&](const Code& i) {
    // Threads are assigned so that their loads coalesce.
    Code row, column;
    if (operand.depth_stride == 1 && threads % runs == 0) {
      row = s.index("THREAD / ", runs, " + ", i, " * ", threads / runs);
      column = s.index("THREAD % ", runs, " * ", run);
    } else {
      const Code own = s.let("u32", "THREAD + ", i, " * THREADS");
      row = s.index(own, operand.depth_stride == 1 ? message(" / ", runs) : message(" % ", rows));
      column = s.index(
          own, operand.depth_stride == 1 ? message(" % ", runs, " * ", run) : message(" / ", rows));
    }
    s.open(count % threads == 0 ? "" : message("if (THREAD + ", i, " * THREADS < ", count, ")"));
    const Code position = s.index(first, " + ", row);
    const Code is_inside = s.let("int", position, " < ", c_.length(operand.side), " && ", column,
                                 " < ", depth_of(operand.parameter));
    const Code along = c_.side_offset(operand.place, operand.side, position);
    visit(row, column, is_inside,
          s.index(is_inside, " ? ", operand.batch_offset, " + ", along, " + ", column, " * ",
                  s.word(operand.depth_stride), " : 0"));
    s.close();
  };
  c_.unrolled(rounds, round, std::min(rounds, 8));
}

void OperandTiles::fill(Sides side, const Code& first, const Code& turn) {
  Source& s = c_.s;
  for (const Operand& operand : operands_) {
    if (operand.side != side) continue;
    const Tile tile = tile_of(operand.parameter, side, turn);
    const Place& place = c_.place_of(operand.parameter);
    const auto copy = [&](const Code& row, const Code& column, const Code& is_inside,
                          const Code& offset) {
      const Code to = message(tile.start, " + ", row, " * ", tile.pitch, " + ", column);
      if (operand.run > 0) {
        return s.line("copy_ahead<", operand.run * size_of(place.dtype), ">(", tile.memory, " + ",
                      to, ", ", s.pointer(place), " + ", offset, ", ", is_inside, ");");
      }
      Code value = s.load(place, offset);
      if (c_.tiling.on_tensor_cores) {
        value = place.kind == Place::Kind::Memory ? at(s.pointer(place), offset)
                                                  : to_storage(place.dtype, value);
      }
      s.line(at(tile.memory, to), " = ", is_inside, " ? ", value, " : 0;");
    };
    for_runs(operand, std::max(operand.run, 1), first, copy);
  }
}

void OperandTiles::await() {
  if (std::ranges::any_of(operands_, [](const Operand& x) { return x.run > 0; }))
    c_.s.line("await_copies_ahead();  // until this thread has copied its share");
}

void OperandTiles::check(const Tensor& parameter, Sides side, const Code& first, float magnitude,
                         const Code& flag) {
  Source& s = c_.s;
  const Operand& operand = find(parameter, side);
  const Place& place = c_.place_of(parameter);
  const bool by_words = operand.run * size_of(place.dtype) == 16;
  // Adding `carry` to the bits of an element that is too large overflows into the sign bit.
  const std::uint32_t signs = is_half(place.dtype) ? 0x80008000U : 0x80000000U;
  const std::uint32_t carry =
      signs - bits_of(magnitude, place.dtype) * (is_half(place.dtype) ? 0x10001U : 1U);
  // Beyond an edge it checks the operand's first elements, which at worst causes a needless second
  // round.
  const auto check = [&](const Code&, const Code&, const Code&, const Code& offset) {
    if (!by_words) {
      return s.line(flag, " |= !(fabs(", s.load(place, offset), ") < f32_of_bits(",
                    bits_of(magnitude, DType::Float32), "u));");
    }
    const Code words = s.let("uint4", "*(const uint4*)(", s.pointer(place), " + ", offset, ")");
    Code bits = "0";
    for (const char* part : {"x", "y", "z", "w"})
      bits += message(" | ((", words, ".", part, " & ", ~signs, "u) + ", carry, "u)");
    s.line(flag, " |= (", bits, ") & ", signs, "u;");
  };
  for_runs(operand, by_words ? operand.run : 1, first, check);
}

}  // namespace steppe::gpu
