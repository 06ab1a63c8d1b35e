#include "runtime/pool/waiting.h"

#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <ctime>
#include <utility>

#include "runtime/pool/placement.h"

namespace steppe::runtime::pool {
namespace {

// std::atomic::wait has no time limit, and yields the core before it sleeps.
void futex(std::atomic<std::uint32_t>& word, int operation, std::uint32_t value,
           const timespec* limit = nullptr) {
  syscall(SYS_futex, &word, operation, value, limit, nullptr, 0);
}

thread_local const PollWhileWaiting* own_poll = nullptr;

}  // namespace

PollWhileWaiting::PollWhileWaiting(std::function<void()> poll)
    : poll_(std::move(poll)), outer_(std::exchange(own_poll, this)) {}
PollWhileWaiting::~PollWhileWaiting() { own_poll = outer_; }
const PollWhileWaiting* PollWhileWaiting::own() { return own_poll; }

std::uint32_t EventCount::prepare_wait(int number) {
  const std::uint32_t seen = notifications_;
  int lowest = lowest_sleeper_;
  while (!lowest_sleeper_.compare_exchange_weak(lowest, std::min(lowest, number))) {
  }
  return seen;
}

void EventCount::sleep(std::uint32_t seen, Micros limit) {
  constexpr std::int64_t kMillion = 1'000'000;
  const timespec time{limit.count() / kMillion, limit.count() % kMillion * 1000};
  Placement::own().vacate();
  futex(notifications_, FUTEX_WAIT_PRIVATE, seen, limit == kForever ? nullptr : &time);
  // Continues the cascade. The longest sleepers wake first, so it reaches all that slept at the
  // notification.
  if (notifications_ != seen) futex(notifications_, FUTEX_WAKE_PRIVATE, kFanOut);
}

void EventCount::wake(int count) {
  lowest_sleeper_ = kEveryone;
  ++notifications_;
  futex(notifications_, FUTEX_WAKE_PRIVATE, count);
}

}  // namespace steppe::runtime::pool
