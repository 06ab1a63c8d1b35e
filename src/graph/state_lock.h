// The lock on variables' values and on nodes that are being evaluated, and the host's hooks.
#pragma once

#include <atomic>
#include <functional>

namespace steppe::graph {

// One process-wide recursive lock. A thread that has to wait for it first releases the host's lock
// (Python's GIL), so the two cannot deadlock.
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

// A step that changes variables may run with the StateLock released. These functions count such
// *updates*, and their callers hold the lock.
namespace updates {
// Whether an update may begin now without starving a waiting reader or a fork.
bool may_begin();
void begin();
void end();
// Releases the lock, however often this thread holds it, until an update has ended or a short time
// has passed. The host may throw meanwhile.
void wait();
}  // namespace updates

// A leaf lock for small process-wide tables: its holder takes no other lock. A fork waits for it.
class BriefLock {
 public:
  BriefLock();
  ~BriefLock();
  BriefLock(const BriefLock&) = delete;
  BriefLock& operator=(const BriefLock&) = delete;
};

// Calls `work` with the host's lock released.
void run_unlocked(const std::function<void()>& work);
// Gives the host a chance to throw, as on Ctrl-C, if it has not had one lately. It does nothing
// outside run_unlocked, and so nothing on the pool's threads.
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

// Sets a function that is called before each fork, once no other thread is changing a variable. It
// must not throw.
void set_fork_hook(void (*hook)());

}  // namespace steppe::graph
