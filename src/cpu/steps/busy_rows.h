// Keeps a float32 scatter from adding very many updates in a row to one row of its table. After
// each stretch of updates, the row that came last is set aside and goes on from zero. The stretches
// have irregular lengths, so that under any pattern of indices a row's turn comes about once in 256
// of its own updates.
#pragma once

#include <cstddef>
#include <cstdint>
#include <new>

#include "runtime/thread_pool.h"

namespace steppe::cpu {

class BusyRows {
 public:
  // The room that one needs.
  static std::int64_t bytes_for(std::int64_t updates, std::int64_t columns);

  // For some columns of a table in C order, whose rows have `width` elements. It lives in `room`,
  // and may take so many updates in all.
  static BusyRows& start(std::int64_t updates, std::byte* table, std::int64_t width,
                         runtime::Range columns, std::byte* room);
  static BusyRows& in(std::byte* room) { return *std::launder(reinterpret_cast<BusyRows*>(room)); }

  // How many of the next `updates` to add now. If that ends a stretch, it is time to set aside.
  std::int64_t take(std::int64_t updates);
  bool is_due() const { return left_in_stretch_ == 0; }
  void set_aside(std::int64_t row);
  // Adds back what was set aside, in float64.
  void finish();

 private:
  struct Entry {
    std::int64_t row, number;

    bool operator<(const Entry& other) const {
      return row != other.row ? row < other.row : number < other.number;
    }
  };

  float* table_;
  std::int64_t width_, columns_, left_in_stretch_ = 0, used_ = 0;
  std::uint64_t random_ = 0;
  Entry* entries_;
  float* values_;
};

}  // namespace steppe::cpu
