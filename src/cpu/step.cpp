#include "cpu/step.h"

#include <algorithm>
#include <chrono>

#include "graph/state_lock.h"
#include "runtime/thread_pool.h"

namespace steppe::cpu {

Frame Frame::fork(int areas, int slots) const {
  if (areas == 0) return *this;
  const Frame forked(run_, thread_ + areas);
  std::copy(slots_, slots_ + kLookaheadSlot, forked.slots_);
  forked.slot(kLookaheadSlot).lookahead = nullptr;
  std::copy(slots_ + kFirstArgumentSlot, slots_ + slots, forked.slots_ + kFirstArgumentSlot);
  return forked;
}

void Frame::run_timed(const Step& step) const {
  using Clock = std::chrono::steady_clock;
  const Clock::time_point start = Clock::now();
  step.run(*this);
  runtime::StepTime& time = run_.times[thread_ * run_.step_count + step.number];
  time.nanoseconds += std::chrono::nanoseconds(Clock::now() - start).count();
  ++time.calls;
}

void Frame::check() const {
  if (run_.abandoned.load(std::memory_order_relaxed)) throw Error("the program was interrupted");
  runtime::keep_threads_apart();
  try {
    graph::check_interrupt();
  } catch (...) {
    if (!run_.abandoned.exchange(true)) run_.interruption = std::current_exception();
    throw;
  }
}

}  // namespace steppe::cpu
