#include "cpu/step.h"

#include <algorithm>
#include <chrono>

#include "graph/state_lock.h"

namespace steppe::cpu {

void Frame::fork(int part) const {
  Slot* const slots = of_part(part).slots_;
  std::copy_n(slots_, run_.slot_count, slots);
  slots[kLookaheadSlot].lookahead = nullptr;
}

void Frame::run_timed(const Step& step) const {
  using Clock = std::chrono::steady_clock;
  const Clock::time_point start = Clock::now();
  step.run(*this);
  runtime::StepTime& time = run_.times[thread_ * run_.step_count + step.number];
  time.nanoseconds += std::chrono::nanoseconds(Clock::now() - start).count();
  ++time.calls;
}

bool Frame::keep_going() const {
  graph::check_interrupt();
  return !run_.abandoned.load(std::memory_order_relaxed);
}

}  // namespace steppe::cpu
