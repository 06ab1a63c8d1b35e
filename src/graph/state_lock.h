// The lock on variables' values and on nodes that are being evaluated, and the host's hooks.
#pragma once

#include <atomic>
#include <functional>

namespace steppe::graph {

// Recursive. A thread that has to wait lets go of the host's lock first, so the two cannot
// deadlock.
class StateLock {
 public:
  StateLock() { acquire(); }
  ~StateLock() { release(); }
  StateLock(const StateLock&) = delete;
  StateLock& operator=(const StateLock&) = delete;

  void acquire();
  void release();

 private:
  bool held_ = false;
};

// Calls `work` with the host's lock released.
void run_unlocked(const std::function<void()>& work);
// Gives the host a chance to throw, if it has not had one lately. It does nothing outside
// run_unlocked, and so nothing on the pool's threads.
void check_interrupt();

// While it lives, check_interrupt on this thread leaves the host alone, and throws once another
// thread has set the flag.
class InterruptFlag {
 public:
  explicit InterruptFlag(const std::atomic<bool>& flag);
  ~InterruptFlag();
  InterruptFlag(const InterruptFlag&) = delete;
  InterruptFlag& operator=(const InterruptFlag&) = delete;
};

}  // namespace steppe::graph
