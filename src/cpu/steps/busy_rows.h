// Limits the rounding error of a float32 scatter that adds very many updates to one row of its
// table. After each stretch of updates, the row that was updated last is set aside, and restarts
// from zero. The stretches have pseudo-random lengths, so that under any pattern of indices a row
// is set aside about once in 256 of its own updates.
#pragma once

#include <cstddef>
#include <cstdint>
#include <new>

#include "runtime/thread_pool.h"

namespace steppe::cpu {

class BusyRows {
 public:
  // The memory that one BusyRows needs.
  static std::int64_t bytes_for(std::int64_t updates, std::int64_t columns);

  // Constructs one in `room`, for up to `updates` updates to some columns of a table. The table is
  // in C order, and its rows have `width` elements.
  static BusyRows& start(std::int64_t updates, std::byte* table, std::int64_t width,
                         runtime::Range columns, std::byte* room);
  static BusyRows& in(std::byte* room) { return *std::launder(reinterpret_cast<BusyRows*>(room)); }

  // Returns how many of the next `updates` to add now. If `is_due()` afterwards, call `set_aside`
  // with the last row.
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
