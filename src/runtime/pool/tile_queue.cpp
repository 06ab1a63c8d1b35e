#include "runtime/pool/tile_queue.h"

#include <algorithm>

namespace steppe::runtime::pool {

Job TileQueue::post(int seats, int tiles, bool has_teams, Task task) {
  Job job = job_.load(std::memory_order_relaxed);
  ++job.number;
  job.seats = seats;
  job.tiles = tiles;
  job.has_teams = has_teams;
  posted_ += tiles;
  float_mode_ = float_mode();
  call_ = task.call;
  context_.store(task.context, std::memory_order_relaxed);
  job_ = job;
  return job;
}

int TileQueue::claim(Job job, int home, bool from_end) {
  const int first = home == 0 ? 1 : job.first_tile(home), end = job.first_tile(home + 1);
  if (first == end) return kNoTile;
  std::atomic<Cursor>& cursor = homes_[home].cursor;
  for (Cursor seen = cursor.load(std::memory_order_acquire);;) {
    Cursor next = seen;
    if (seen.number != job.number) {
      // The cursor is from another job. Either nobody has claimed from this home yet, or `job` is
      // long over.
      if (this->job() != job) return kNoTile;
      next = {.number = job.number};
    }
    const int low = first + static_cast<int>(next.front), high = end - static_cast<int>(next.back);
    if (low == high) return kNoTile;
    if (from_end) {
      ++next.back;
    } else {
      ++next.front;
    }
    if (cursor.compare_exchange_weak(seen, next, std::memory_order_acq_rel))
      return from_end ? high - 1 : low;
  }
}

void TileQueue::report(Job job, int home, int tiles) {
  for (int span = kFanIn, level = 0; span < job.seat_count(); span *= kFanIn, ++level) {
    const int first = home / span * span;
    const int all =
        job.first_tile(std::min(first + span, job.seat_count())) - job.first_tile(first);
    std::atomic<int>& counter = counters_[first + level].tiles;
    if (counter.fetch_add(tiles, std::memory_order_acq_rel) + tiles < all) return;
    counter.store(0, std::memory_order_relaxed);
    tiles = all;
  }
  done_ += tiles;
}

void TileQueue::report_own(Job job, int tiles) {
  if (job.seat_count() > kFanIn) return report(job, 0, tiles);
  posted_ -= tiles;
}

// The task's closure lies on the leader's stack, and most of what it refers to lies just above it.
// The number of lines is an estimate of that span.
void TileQueue::prefetch_context() const {
  constexpr std::size_t kLines = 6, kLineBytes = 64;
  const auto* const start = static_cast<const char*>(context_.load(std::memory_order_relaxed));
  for (std::size_t line = 0; line < kLines; ++line) __builtin_prefetch(start + line * kLineBytes);
}

// A prefetch would leave the cache line shared. Only a write makes it exclusive to this core.
void TileQueue::prefetch_cursor(int home) {
  homes_[home].touched.store(true, std::memory_order_relaxed);
}

}  // namespace steppe::runtime::pool
