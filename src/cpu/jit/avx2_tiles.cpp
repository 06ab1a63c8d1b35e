// The loops, from the outermost: panels, tiles, runs, and rounds along the depth. Each height of
// a tile has code of its own.
#include "cpu/jit/avx2_tiles.h"

#include <algorithm>
#include <bit>
#include <cstddef>

#include "cpu/jit/avx2_encoding.h"

namespace steppe::cpu::jit {
namespace {

#define STEPPE_FIELD(name) \
  Address { kRdi, offsetof(TileLoops, name) }
#define STEPPE_AHEAD(name) \
  Address { kAhead, offsetof(Lookahead, name) }

class TileWriter {
 public:
  TileWriter(int lane_bytes, int columns)
      : lane_bytes_(lane_bytes),
        bytes_(lane_bytes * columns),
        vectors_((bytes_ + kTileVectorBytes - 1) / kTileVectorBytes),
        last_bytes_(bytes_ - (vectors_ - 1) * kTileVectorBytes) {}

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
  // Where the tile starts in three matrices, and how many of its height are still to come.
  static constexpr Address kTileA{kRsp, 0}, kTileAddend{kRsp, 8}, kTileOut{kRsp, 16},
      kTilesLeft{kRsp, 24};
  static constexpr int kLocalBytes = 32;
  // The vector register for an element of a. Those for b lie below it, and the sums start from 0.
  static constexpr int kFactor = 15;
  // On Zen 3 a dozen stores in a row hold the multiply-adds up for 30 cycles. So a few rows at a
  // time take the last round, and are stored while the next ones do.
  static constexpr int kRowsFinishedTogether = 2;

  struct Rows {
    int begin, end;
  };

  int sum(int row, int vector) const { return row * vectors_ + vector; }
  int of_b(int vector) const { return kFactor - 1 - vector; }

  void copy(const Address& to, const Source& from) {
    code_.load(kFirst, from);
    code_.store(to, kFirst);
  }

  void write_panel() {
    copy(kTileA, STEPPE_FIELD(a));
    copy(kTileAddend, STEPPE_FIELD(addend));
    copy(kTileOut, STEPPE_FIELD(out));
    code_.load(kAskedOfB, STEPPE_FIELD(b));
    code_.add(kAskedOfB, STEPPE_FIELD(b_panel_stride));
    code_.compare_constant(STEPPE_FIELD(panels), 1);
    code_.load_if(Assembler::kZero, kAskedOfB, STEPPE_FIELD(next_b));

    std::vector<std::int32_t> to_end;
    for (int rows = tallest_tile(vectors_); rows > 0; --rows) {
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
    code_.load_address(kA, {kA, 0, kFirst, lane_bytes_});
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

    code_.multiply_constant(kFirst, kRow, rows);
    code_.add_to(kTileA, kFirst);
    code_.load(kRun, kA);
    code_.load_address(kLeft, {kB, 0, kBStep, 2});
    for (int row = 0; row < rows; row += kRowsFinishedTogether)
      finish_rows({row, std::min(rows, row + kRowsFinishedTogether)});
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
    if (last_bytes_ < kTileVectorBytes) {
      alignas(64) static constexpr std::int32_t kMasks[16] = {-1, -1, -1, -1, -1, -1, -1, -1};
      code_.load_constant(kFirst, reinterpret_cast<std::uintptr_t>(kMasks + 8) - last_bytes_);
      code_.vex(kLoad, of_b(0), 0, Address{kFirst});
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

  void write_round(int rows) {
    for (int step = 0; step < kStepsInARound; step += 2) {
      if (step == 0) {
        code_.compare(kAsked, STEPPE_AHEAD(row_end));
        to_next_row_.push_back(code_.jump_ahead_if(Assembler::kNotBelow));
        code_.prefetch({kAsked}, 2);
        code_.add(kAsked, STEPPE_FIELD(asked_in_a_round));
      } else {
        code_.prefetch({kAskedOfB}, 2);
        code_.add(kAskedOfB, STEPPE_FIELD(b_asked_in_a_round));
      }
      write_step({0, rows}, {kB});
      write_step({0, rows}, {kB, 0, kBStep});
      code_.load_address(kB, {kB, 0, kBStep, 2});
    }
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
    const bool is_double = lane_bytes_ == 8;
    const Vex multiply_add{1, 2, 0xB8, is_double};
    const Vex broadcast{1, 2, static_cast<std::uint8_t>(is_double ? 0x19 : 0x18)};
    for (int v = 0; v < vectors_; ++v, b.offset += kTileVectorBytes)
      code_.vex(kLoad, of_b(v), 0, b);
    for (int row = rows.begin; row < rows.end; ++row) {
      code_.vex(broadcast, kFactor, 0, kRowsOfA[row]);
      for (int v = 0; v < vectors_; ++v) code_.vex(multiply_add, sum(row, v), kFactor, of_b(v));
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
        (this->*visit)(sum(row, v), {kFirst, v * kTileVectorBytes},
                       v + 1 < vectors_ ? kTileVectorBytes : last_bytes_);
      }
      code_.add(kFirst, kSecond);
    }
    code_.store(start, kFirst);
  }

  void add_addend(int sum, Address at, int bytes) {
    const Vex add{static_cast<std::uint8_t>(lane_bytes_ == 8), kAdd.map, kAdd.opcode};
    if (bytes == kTileVectorBytes) return code_.vex(add, sum, sum, at);
    constexpr Vex kMaskedLoad{1, 2, 0x2C};
    code_.vex(kMaskedLoad, kFactor, of_b(0), at);
    code_.vex(add, sum, sum, kFactor);
  }

  // In powers of two, since a masked store takes a dozen cycles on AMD's processors.
  void store_sum(int sum, Address at, int bytes) {
    while (true) {
      const unsigned piece = std::bit_floor(static_cast<unsigned>(bytes));
      code_.vex(kStores[std::countr_zero(piece)], sum, 0, at,
                piece == kTileVectorBytes ? Width::Ymm : Width::Xmm);
      at.offset += piece;
      if ((bytes -= piece) == 0) return;
      piece == 16 ? code_.vex(kUpperHalf, sum, 0, sum) : code_.vex(kShuffle, sum, sum, sum);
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
    code_.and_constant(STEPPE_FIELD(asked_in_a_round), 0);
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

  // Those of a lane, of a row of the panel, and of that row's last vector.
  const int lane_bytes_, bytes_, vectors_, last_bytes_;
  Assembler code_;
  std::vector<std::int32_t> to_next_row_;
};

#undef STEPPE_FIELD
#undef STEPPE_AHEAD

}  // namespace

std::vector<std::uint8_t> avx2_tiles(int lane_bytes, int columns) {
  return TileWriter(lane_bytes, columns).write();
}

}  // namespace steppe::cpu::jit
