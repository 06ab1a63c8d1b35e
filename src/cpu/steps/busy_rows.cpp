#include "cpu/steps/busy_rows.h"

#include <algorithm>

namespace steppe::cpu {
namespace {

constexpr std::int64_t kShortestStretch = 128;

std::int64_t most_stretches(std::int64_t updates) { return updates / kShortestStretch + 1; }

}  // namespace

std::int64_t BusyRows::bytes_for(std::int64_t updates, std::int64_t columns) {
  const auto each = static_cast<std::int64_t>(sizeof(Entry) + columns * sizeof(float));
  return std::int64_t{sizeof(BusyRows)} + most_stretches(updates) * each;
}

BusyRows& BusyRows::start(std::int64_t updates, std::byte* table, std::int64_t width,
                          runtime::Range columns, std::byte* room) {
  BusyRows& busy = *new (room) BusyRows;
  busy.table_ = reinterpret_cast<float*>(table) + columns.begin;
  busy.width_ = width;
  busy.columns_ = columns.size();
  busy.entries_ = reinterpret_cast<Entry*>(room + sizeof(BusyRows));
  busy.values_ = reinterpret_cast<float*>(busy.entries_ + most_stretches(updates));
  return busy;
}

std::int64_t BusyRows::take(std::int64_t updates) {
  if (is_due()) {
    // The top byte of Knuth's linear congruential generator.
    random_ = random_ * 6364136223846793005U + 1442695040888963407U;
    left_in_stretch_ = kShortestStretch + static_cast<std::int64_t>(random_ >> 56);
  }
  const std::int64_t taken = std::min(updates, left_in_stretch_);
  left_in_stretch_ -= taken;
  return taken;
}

void BusyRows::set_aside(std::int64_t row) {
  std::copy_n(table_ + row * width_, columns_, values_ + used_ * columns_);
  std::fill_n(table_ + row * width_, columns_, 0.0F);
  entries_[used_] = {row, used_};
  ++used_;
}

void BusyRows::finish() {
  Entry* const end = entries_ + used_;
  std::sort(entries_, end);
  for (Entry *first = entries_, *last = first; first != end; first = last) {
    last = std::find_if(first, end, [&](const Entry& entry) { return entry.row != first->row; });
    float* const row = table_ + first->row * width_;
    for (std::int64_t column = 0; column < columns_; ++column) {
      double total = row[column];
      for (const Entry* entry = first; entry != last; ++entry)
        total += values_[entry->number * columns_ + column];
      row[column] = static_cast<float>(total);
    }
  }
}

}  // namespace steppe::cpu
