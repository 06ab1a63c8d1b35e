// The loops, from the outermost: panels, tiles, runs, and rounds along the depth. Each height of
// a tile has code of its own.
#include "cpu/jit/tile_writer.h"

#include <algorithm>
#include <bit>
#include <cstddef>

#include "cpu/jit/instructions.h"

namespace steppe::cpu::jit {
namespace {

#define STEPPE_FIELD(name) \
  Address { kRdi, offsetof(TileLoops, name) }
#define STEPPE_AHEAD(name) \
  Address { kAhead, offsetof(Lookahead, name) }

class TileWriter {
 public:
  explicit TileWriter(const PanelShape& shape)
      : shape_(shape),
        width_(width_for(shape.vector_bytes)),
        bytes_(shape.lane_bytes * shape.columns),
        vectors_(shape.vectors()),
        last_bytes_(bytes_ - (vectors_ - 1) * shape.vector_bytes),
        factor_(shape.registers() - 1) {}

  std::vector<std::uint8_t> write() {
    code_.enter();
    for (const Gpr saved : kSaved) code_.push(saved);
    code_.add_constant(kRsp, -kLocalBytes);
    code_.load(kRow, STEPPE_FIELD(a_row_stride));
    code_.load_address(kThreeRows, {kRow, 0, kRow, 2});
    code_.load_address(kFiveRows, {kRow, 0, kRow, 4});
    code_.load_address(kSevenRows, {kThreeRows, 0, kRow, 4});
    code_.load(kAStep, STEPPE_FIELD(a_depth_stride));
    code_.load(kBStep, STEPPE_FIELD(b_stride));
    code_.load(kAhead, STEPPE_FIELD(lookahead));
    code_.load(kAsked, STEPPE_AHEAD(at));
    if (width_ == Width::Zmm) {
      constexpr Vex kToMask{0, 1, 0x92};
      code_.load_constant(kFirst, (1U << last_bytes_ / 4) - 1);
      code_.vex(kToMask, kLastVectorMask, 0, kFirst, Width::Xmm);
    }

    const std::int32_t next_panel = code_.here();
    write_panel();
    code_.add_constant(STEPPE_FIELD(panels), -1);
    code_.jump_back_if(Assembler::kNotZero, next_panel);

    code_.load(kAhead, STEPPE_FIELD(lookahead));
    code_.store(STEPPE_AHEAD(at), kAsked);
    code_.add_constant(kRsp, kLocalBytes);
    for (auto i = std::size(kSaved); i-- > 0;) code_.pop(kSaved[i]);
    code_.leave();
    for (const std::int32_t jump : to_next_row_) write_next_row(jump);
    return code_.bytes();
  }

 private:
  static constexpr Gpr kSaved[] = {kRbx, kRbp, kR12, kR13, kR14, kR15};
  // kFirst and kSecond are temporaries. While a tile goes along its depth, kAhead has the
  // lookahead, and kAsked and kAskedOfB are the next addresses to ask for.
  static constexpr Gpr kA = kRsi, kRow = kRdx, kThreeRows = kRcx, kFiveRows = kR8, kSevenRows = kR9,
                       kAStep = kR10, kB = kRbx, kBStep = kR11, kLeft = kRbp, kAsked = kR12,
                       kAskedOfB = kR13, kRun = kR14, kFirst = kRax, kSecond = kR15,
                       kAhead = kSecond;
  // Code that packs b has no next panel to prefetch, and keeps its destination there.
  static constexpr Gpr kPacked = kAskedOfB;
  // Where the tile starts in three matrices, and how many of its height are still to come.
  static constexpr Address kTileA{kRsp, 0}, kTileAddend{kRsp, 8}, kTileOut{kRsp, 16},
      kTilesLeft{kRsp, 24};
  static constexpr int kLocalBytes = 32;
  // AVX-512's mask register for the words of a row's last vector.
  static constexpr int kLastVectorMask = 1;
  // On Zen 3 a dozen stores in a row hold the multiply-adds up for 30 cycles. So a few rows at a
  // time take the last round, and are stored while the next ones do.
  int rows_finished_together() const { return width_ == Width::Zmm ? 7 / vectors_ + 1 : 2; }

  struct Rows {
    int begin, end;
  };

  int sum(int row, int vector) const { return row * vectors_ + vector; }
  int of_b(int vector) const { return factor_ - 1 - vector; }

  void copy(const Address& to, const Source& from) {
    code_.load(kFirst, from);
    code_.store(to, kFirst);
  }

  void write_panel() {
    copy(kTileA, STEPPE_FIELD(a));
    copy(kTileAddend, STEPPE_FIELD(addend));
    copy(kTileOut, STEPPE_FIELD(out));
    if (shape_.packs_b) {
      code_.load(kPacked, STEPPE_FIELD(packed_b));
    } else {
      code_.load(kAskedOfB, STEPPE_FIELD(b));
      code_.add(kAskedOfB, STEPPE_FIELD(b_panel_stride));
      code_.compare_constant(STEPPE_FIELD(panels), 1);
      code_.load_if(Assembler::kZero, kAskedOfB, STEPPE_FIELD(next_b));
    }

    std::vector<std::int32_t> to_end;
    for (int rows = shape_.tallest_tile(); rows > 0; --rows) {
      code_.load(kFirst, STEPPE_FIELD(tiles));
      code_.compare_constant(STEPPE_FIELD(height), rows);
      const std::int32_t is_of_this_height = code_.jump_ahead_if(Assembler::kZero);
      code_.compare_constant(STEPPE_FIELD(height), rows - 1);
      const std::int32_t is_of_neither = code_.jump_ahead_if(Assembler::kNotZero);
      code_.load(kFirst, STEPPE_FIELD(taller_tiles));
      code_.compare_constant(kFirst, 0);
      const std::int32_t has_none = code_.jump_ahead_if(Assembler::kZero);
      code_.land(is_of_this_height);
      code_.store(kTilesLeft, kFirst);
      const std::int32_t next_tile = code_.here();
      write_tile(rows);
      code_.add_constant(kTilesLeft, -1);
      code_.jump_back_if(Assembler::kNotZero, next_tile);
      code_.compare_constant(STEPPE_FIELD(height), rows);
      to_end.push_back(code_.jump_ahead_if(Assembler::kZero));
      code_.land(has_none);
      code_.land(is_of_neither);
    }
    for (const std::int32_t jump : to_end) code_.land(jump);

    code_.load(kFirst, STEPPE_FIELD(b_panel_stride));
    code_.add_to(STEPPE_FIELD(b), kFirst);
    code_.add_constant(STEPPE_FIELD(out), bytes_);
    code_.compare_constant(STEPPE_FIELD(addend), 0);
    const std::int32_t has_no_addend = code_.jump_ahead_if(Assembler::kZero);
    code_.add_constant(STEPPE_FIELD(addend), bytes_);
    code_.land(has_no_addend);
  }

  void write_tile(int rows) {
    for (int i = 0; i < rows * vectors_; ++i) code_.vex(kXor, i, i, i, Width::Xmm);
    ask_for_result(rows);
    code_.load(kB, STEPPE_FIELD(b));
    code_.load(kAhead, STEPPE_FIELD(lookahead));
    code_.load(kRun, STEPPE_FIELD(run_starts));
    const std::int32_t next_run = code_.here();
    code_.load(kA, kTileA);
    code_.load(kFirst, Address{kRun});
    code_.load_address(kA, {kA, 0, kFirst, shape_.lane_bytes});
    repeat(STEPPE_FIELD(steps), [&] {
      write_step({0, rows}, {kB});
      code_.add(kB, kBStep);
    });
    code_.load(kLeft, STEPPE_FIELD(rounds));
    code_.add_constant(kRun, sizeof(std::int64_t));
    code_.compare(kRun, STEPPE_FIELD(run_starts_end));
    code_.load_if(Assembler::kZero, kLeft, STEPPE_FIELD(rounds_but_one));
    repeat(kLeft, [&] { write_round(rows); });
    code_.compare(kRun, STEPPE_FIELD(run_starts_end));
    code_.jump_back_if(Assembler::kNotZero, next_run);

    code_.multiply_constant(kFirst, kRow, static_cast<std::int8_t>(rows));
    code_.add_to(kTileA, kFirst);
    code_.load(kRun, kA);
    code_.load_address(kLeft, {kB, 0, kBStep, 2});
    for (int row = 0; row < rows; row += rows_finished_together())
      finish_rows({row, std::min(rows, row + rows_finished_together())});
  }

  void ask_for_result(int rows) {
    code_.load(kFirst, kTileOut);
    code_.load(kSecond, STEPPE_FIELD(out_stride));
    for (int row = 0; row < rows; ++row) {
      for (int last = bytes_ - 1; last >= 0; last -= kTileLineBytes)
        code_.prefetch({kFirst, last}, 1);
      code_.add(kFirst, kSecond);
    }
  }

  // The last round, with a in kRun and b in kB and kLeft, and then the addend and the stores.
  void finish_rows(Rows rows) {
    code_.compare_constant(STEPPE_FIELD(rounds), 0);
    const std::int32_t is_shallow = code_.jump_ahead_if(Assembler::kZero);
    if (rows.begin > 0) code_.load(kA, kRun);
    for (const Gpr b : {kB, kLeft}) {
      write_step(rows, {b});
      write_step(rows, {b, 0, kBStep});
    }
    code_.land(is_shallow);
    code_.compare_constant(kTileAddend, 0);
    const std::int32_t has_no_addend = code_.jump_ahead_if(Assembler::kZero);
    if (width_ == Width::Ymm && last_bytes_ < shape_.vector_bytes) {
      alignas(64) static constexpr std::int32_t kMasks[16] = {-1, -1, -1, -1, -1, -1, -1, -1};
      code_.load_constant(kFirst, reinterpret_cast<std::uintptr_t>(kMasks + 8) - last_bytes_);
      code_.vex(kLoad, of_b(0), 0, Address{kFirst}, width_);
    }
    for_each_sum(rows, kTileAddend, STEPPE_FIELD(addend_stride), &TileWriter::add_addend);
    code_.land(has_no_addend);
    for_each_sum(rows, kTileOut, STEPPE_FIELD(out_stride), &TileWriter::store_sum);
  }

  template <class Body>
  void repeat(const Source& count, Body body) {
    if (count.number != kLeft) code_.load(kLeft, count);
    code_.compare_constant(kLeft, 0);
    const std::int32_t never = code_.jump_ahead_if(Assembler::kZero);
    const std::int32_t again = code_.here();
    body();
    code_.add_constant(kLeft, -1);
    code_.jump_back_if(Assembler::kNotZero, again);
    code_.land(never);
  }

  void ask_for_b() {
    code_.prefetch({kAskedOfB}, 2);
    code_.add(kAskedOfB, STEPPE_FIELD(b_asked_at_once));
  }

  void ask_ahead() {
    code_.compare(kAsked, STEPPE_AHEAD(row_end));
    to_next_row_.push_back(code_.jump_ahead_if(Assembler::kNotBelow));
    code_.prefetch({kAsked}, 2);
    code_.add(kAsked, STEPPE_FIELD(asked_at_once));
  }

  void write_round(int rows) {
    const bool asks_twice = shape_.requests_in_a_round() > 1;
    for (int step = 0; step < kStepsInARound; step += 2) {
      if (step == 0 || asks_twice) ask_ahead();
      write_step({0, rows}, {kB});
      if (!shape_.packs_b && (step > 0 || asks_twice)) ask_for_b();
      write_step({0, rows}, {kB, 0, kBStep});
      code_.load_address(kB, {kB, 0, kBStep, 2});
    }
  }

  // Stores the row of b that has just been loaded from `row`, and prefetches a later one. Without
  // the prefetch, products of 16 to 32 rows were a third slower on Zen 5.
  void pack_row_of_b(const Address& row) {
    constexpr int kRowsAhead = 8;
    code_.load_address(kFirst, row);
    for (int at = 0; at < bytes_; at += kTileLineBytes)
      code_.prefetch({kFirst, at, kBStep, kRowsAhead}, 1);
    for (int v = 0; v < vectors_; ++v)
      code_.vex(kStore, of_b(v), 0, Address{kPacked, v * shape_.vector_bytes}, width_);
    code_.add_constant(kPacked, vectors_ * shape_.vector_bytes);
  }

  void write_step(Rows rows, Address b) {
    static constexpr Address kRowsOfA[kTallestTile] = {{kA},
                                                       {kA, 0, kRow},
                                                       {kA, 0, kRow, 2},
                                                       {kA, 0, kThreeRows},
                                                       {kA, 0, kRow, 4},
                                                       {kA, 0, kFiveRows},
                                                       {kA, 0, kThreeRows, 2},
                                                       {kA, 0, kSevenRows}};
    const bool is_double = shape_.lane_bytes == 8;
    const Vex multiply_add =
        shape_.holds == LaneHolds::Pair ? Vex{2, 2, 0x52} : Vex{1, 2, 0xB8, is_double};
    constexpr Vex kDotOfBytes{1, 2, 0x50};
    const Vex broadcast{1, 2, static_cast<std::uint8_t>(is_double ? 0x19 : 0x18)};
    for (int v = 0; v < vectors_; ++v, b.offset += shape_.vector_bytes)
      code_.vex(kLoad, of_b(v), 0, b, width_);
    if (shape_.packs_b && rows.begin == 0) pack_row_of_b({b.base, 0, b.index});
    for (int row = rows.begin; row < rows.end; ++row) {
      code_.vex(broadcast, factor_, 0, kRowsOfA[row], width_);
      for (int v = 0; v < vectors_; ++v) {
        shape_.holds == LaneHolds::Bytes
            ? code_.vex(kDotOfBytes, sum(row, v), of_b(v), factor_, width_)
            : code_.vex(multiply_add, sum(row, v), factor_, of_b(v), width_);
      }
    }
    code_.add(kA, kAStep);
  }

  // Goes down a tile of the matrix at `start`, which it moves on to the next tile.
  void for_each_sum(Rows rows, const Address& start, const Address& stride,
                    void (TileWriter::*visit)(int sum, Address at, int bytes)) {
    code_.load(kFirst, start);
    code_.load(kSecond, stride);
    for (int row = rows.begin; row < rows.end; ++row) {
      for (int v = 0; v < vectors_; ++v) {
        (this->*visit)(sum(row, v), {kFirst, v * shape_.vector_bytes},
                       v + 1 < vectors_ ? shape_.vector_bytes : last_bytes_);
      }
      code_.add(kFirst, kSecond);
    }
    code_.store(start, kFirst);
  }

  void add_addend(int sum, Address at, int bytes) {
    const bool is_double = shape_.lane_bytes == 8;
    const Vex add = shape_.holds == LaneHolds::Bytes ? Vex{1, 1, 0xFE}
                                                     : Vex{static_cast<std::uint8_t>(is_double),
                                                           kAdd.map, kAdd.opcode, is_double};
    if (bytes == shape_.vector_bytes) return code_.vex(add, sum, sum, at, width_);
    constexpr Vex kMaskedLoad{1, 2, 0x2C};
    width_ == Width::Zmm ? code_.vex(kLoad, factor_, 0, at, width_, kLastVectorMask)
                         : code_.vex(kMaskedLoad, factor_, of_b(0), at, width_);
    code_.vex(add, sum, sum, factor_, width_);
  }

  // With AVX2 in powers of two, since its masked store takes a dozen cycles on AMD's processors.
  void store_sum(int sum, Address at, int bytes) {
    if (width_ == Width::Zmm)
      return code_.vex(kStore, sum, 0, at, width_,
                       bytes < shape_.vector_bytes ? kLastVectorMask : 0);
    while (true) {
      const unsigned piece = std::bit_floor(static_cast<unsigned>(bytes));
      code_.vex(kStores[std::countr_zero(piece)], sum, 0, at, width_for(static_cast<int>(piece)));
      at.offset += piece;
      if ((bytes -= piece) == 0) return;
      piece == 16 ? code_.vex(kUpperHalf, sum, 0, sum, width_)
                  : code_.vex(kShuffle, sum, sum, sum, width_);
      code_.byte(piece == 16 ? 1 : 0xEE);
    }
  }

  // Out of line: moves the lookahead to its next row, and goes back. After the last it stands
  // still, at an address that is in the cache.
  void write_next_row(std::int32_t jump) {
    const auto of_rows = [](std::int32_t offset) { return Address{kFirst, offset}; };
    code_.land(jump);
    code_.load(kFirst, STEPPE_AHEAD(current));
    code_.compare(kFirst, STEPPE_AHEAD(end));
    const std::int32_t has_more = code_.jump_ahead_if(Assembler::kNotZero);
    code_.load(kAsked, kRdi);
    code_.load_address(kFirst, {kRdi, 1});
    code_.store(STEPPE_AHEAD(row_end), kFirst);
    code_.and_constant(STEPPE_FIELD(asked_at_once), 0);
    code_.jump_back_if(Assembler::kZero, jump);

    code_.land(has_more);
    code_.load(kAsked, STEPPE_AHEAD(row));
    code_.multiply(kAsked, of_rows(offsetof(MemoryRows, row_stride)));
    code_.add(kAsked, of_rows(offsetof(MemoryRows, start)));
    code_.push(kLeft);
    code_.load(kLeft, of_rows(offsetof(MemoryRows, row_bytes)));
    code_.add(kLeft, kAsked);
    code_.store(STEPPE_AHEAD(row_end), kLeft);
    code_.and_constant(kAsked, -kTileLineBytes);
    code_.add_constant(STEPPE_AHEAD(row), 1);
    code_.load(kLeft, STEPPE_AHEAD(row));
    code_.compare(kLeft, of_rows(offsetof(MemoryRows, rows)));
    code_.pop(kLeft);
    code_.jump_back_if(Assembler::kLess, jump);
    code_.add_constant(STEPPE_AHEAD(current), sizeof(MemoryRows));
    code_.and_constant(STEPPE_AHEAD(row), 0);
    code_.jump_back_if(Assembler::kZero, jump);
  }

  const PanelShape shape_;
  const Width width_;
  // The bytes and vectors of a row of the panel, and the bytes of its last vector.
  const int bytes_, vectors_, last_bytes_;
  // The vector register for an element of a. Those for b lie below it, and the sums start from 0.
  const int factor_;
  Assembler code_;
  std::vector<std::int32_t> to_next_row_;
};

#undef STEPPE_FIELD
#undef STEPPE_AHEAD

}  // namespace

std::vector<std::uint8_t> write_tiles(const PanelShape& shape) { return TileWriter(shape).write(); }

}  // namespace steppe::cpu::jit
