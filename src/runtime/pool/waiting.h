// How the pool's threads wait: they spin for a bounded time, and then sleep.
#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>
#include <functional>
#include <limits>

#include "runtime/processor.h"

namespace steppe::runtime::pool {

using Clock = std::chrono::steady_clock;
using Micros = std::chrono::microseconds;

// Data that different threads write is kept this far apart. It is two cache lines, because
// processors fetch lines in pairs.
inline constexpr std::size_t kFalseSharingBytes = 128;

// False if `is_over` has not come true within about `limit`. A short wait never reads the clock.
template <class Predicate>
bool spin_until(const Predicate& is_over, Micros limit) {
  for (Clock::time_point start;;) {
    for (int i = 0; i < 32; ++i) {
      if (is_over()) return true;
      pause_briefly();
    }
    const Clock::time_point now = Clock::now();
    if (start == Clock::time_point()) start = now;
    if (now - start >= limit) return false;
  }
}

// While it lives, this thread calls `poll` at least every few milliseconds as it waits for other
// threads' tiles, and between the jobs that it helps them with. So a caller that has finished its
// own part still notices Ctrl-C. `poll` must not throw, and any job that it starts runs on this
// thread alone.
class PollWhileWaiting {
 public:
  explicit PollWhileWaiting(std::function<void()> poll);
  ~PollWhileWaiting();
  PollWhileWaiting(const PollWhileWaiting&) = delete;
  PollWhileWaiting& operator=(const PollWhileWaiting&) = delete;

  // The innermost on this thread, or null.
  static const PollWhileWaiting* own();
  void operator()() const { poll_(); }

 private:
  std::function<void()> poll_;
  const PollWhileWaiting* outer_;
};

// An event count: threads sleep on it until a condition may have changed. Notifying costs one load
// unless a thread sleeps. Each sleeper gives a number, such as its seat, so that a notification can
// be skipped if it concerns no sleeper. The condition must be written and read in sequentially
// consistent order.
class EventCount {
 public:
  static constexpr int kEveryone = std::numeric_limits<int>::max();
  static constexpr Micros kForever{0};

  // If any sleeper's number is below `below`, wakes all sleepers in a cascade: this thread wakes a
  // few, and each of them wakes a few more.
  void notify(int below = kEveryone) {
    if (lowest_sleeper_ < below) wake(kFanOut);
  }
  // Wakes all sleepers itself, without a cascade.
  void notify_all() {
    if (lowest_sleeper_ < kEveryone) wake(kEveryone);
  }

  // Sleeps until a notification or the time limit, unless `is_over` already holds. It may return
  // early.
  template <class Predicate>
  void wait_unless(const Predicate& is_over, int number = 0, Micros limit = kForever) {
    const std::uint32_t seen = prepare_wait(number);
    if (!is_over()) sleep(seen, limit);
  }

 private:
  // How many sleepers each thread wakes in a cascade. It is an estimate, small enough to keep the
  // leader's system call short.
  static constexpr int kFanOut = 3;

  std::uint32_t prepare_wait(int number);
  void sleep(std::uint32_t seen, Micros limit);
  void wake(int count);

  std::atomic<std::uint32_t> notifications_ = 0;
  std::atomic<int> lowest_sleeper_ = kEveryone;
};

}  // namespace steppe::runtime::pool
