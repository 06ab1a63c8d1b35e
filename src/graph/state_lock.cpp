#include "graph/state_lock.h"

#include <pthread.h>

#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <mutex>
#include <utility>

#include "graph/labels.h"
#include "steppe/config.h"
#include "steppe/error.h"

namespace steppe {
namespace {

using Clock = std::chrono::steady_clock;
constexpr auto kLongestSleep = std::chrono::milliseconds(50);

config::Host host;
std::atomic<void (*)()> fork_hook = nullptr;
thread_local bool host_is_unlocked = false;
thread_local int lock_depth = 0;
thread_local const std::atomic<bool>* interrupt_flag = nullptr;
thread_local int own_updates = 0;

struct Shared {
  std::mutex mutex;
  std::condition_variable changed;
  std::uint64_t changes = 0;
  int updates = 0;
  int forks = 0;
  // Threads that sleep on `changed`, and those of them that an update's end has woken.
  int sleepers = 0;
  int woken = 0;

  void announce_change() {
    ++changes;
    if (sleepers > 0) changed.notify_all();
  }
};

// Never destroyed, as other threads may outlive the statics.
Shared*& shared() {
  static auto* instance = new Shared;
  return instance;
}

constinit std::mutex brief_mutex;

void lock_state() {
  if (lock_depth == 0 && !shared()->mutex.try_lock()) {
    // The depth is set before the host's lock is taken again, because the host may stop the thread
    // there for good: see config::retire_thread.
    return graph::run_unlocked([] {
      shared()->mutex.lock();
      lock_depth = 1;
    });
  }
  ++lock_depth;
}

void unlock_state() {
  if (--lock_depth == 0) shared()->mutex.unlock();
}

// Sleeps until a change is announced, or for kLongestSleep. The caller holds the lock.
void sleep_briefly() {
  Shared& state = *shared();
  std::unique_lock lock(state.mutex, std::adopt_lock);
  const std::uint64_t seen = state.changes;
  ++state.sleepers;
  state.changed.wait_for(lock, kLongestSleep, [&] { return state.changes != seen; });
  --state.sleepers;
  if (state.woken > 0 && --state.woken == 0) state.announce_change();
  lock.release();
}

// Gives up all of this thread's holds on the lock while it lives.
class Released {
 public:
  Released() : depth_(std::exchange(lock_depth, 0)) { shared()->mutex.unlock(); }
  ~Released() {
    shared()->mutex.lock();
    lock_depth = depth_;
  }
  Released(const Released&) = delete;
  Released& operator=(const Released&) = delete;

 private:
  int depth_;
};

// A host calls before_fork itself, at a point where it can let go of its own lock.
thread_local bool fork_has_no_host = false;

void prepare_fork() {
  fork_has_no_host = host.run_unlocked == nullptr;
  if (fork_has_no_host) config::before_fork();
  brief_mutex.lock();
}

void finish_fork() {
  brief_mutex.unlock();
  if (fork_has_no_host) config::after_fork();
}

// The other threads, which held or awaited the lock, do not exist in the child.
void start_child() {
  shared() = new Shared{.updates = own_updates};
  if (lock_depth > 0) shared()->mutex.lock();
  finish_fork();
}

[[maybe_unused]] const int fork_handlers = pthread_atfork(prepare_fork, finish_fork, start_child);

class HostLockState {
 public:
  explicit HostLockState(bool unlocked) : outer_(host_is_unlocked) { host_is_unlocked = unlocked; }
  ~HostLockState() { host_is_unlocked = outer_; }
  HostLockState(const HostLockState&) = delete;
  HostLockState& operator=(const HostLockState&) = delete;

 private:
  bool outer_;
};

}  // namespace

void config::set_host(const Host& hooks) { host = hooks; }

void config::before_fork() {
  lock_state();
  ++shared()->forks;
  while (shared()->updates > own_updates) graph::run_unlocked(sleep_briefly);
  --shared()->forks;
  if (const auto hook = fork_hook.load()) hook();
}

void config::after_fork() {
  shared()->announce_change();
  unlock_state();
}

void config::retire_thread() {
  if (std::exchange(lock_depth, 0) > 0) shared()->mutex.unlock();
}

namespace graph {

void set_fork_hook(void (*hook)()) { fork_hook = hook; }

void StateLock::acquire() {
  if (!std::exchange(held_, true)) lock_state();
}

void StateLock::release() {
  if (std::exchange(held_, false)) unlock_state();
}

bool updates::may_begin() {
  // A thread that holds the lock more than once, or has an update running, may always begin.
  // Waiting would release a lock that it relies on, or hold up threads that wait for it.
  return lock_depth > 1 || own_updates > 0 || (shared()->woken == 0 && shared()->forks == 0);
}

void updates::begin() {
  ++own_updates;
  ++shared()->updates;
}

void updates::end() {
  Shared& state = *shared();
  --own_updates;
  --state.updates;
  state.woken = state.sleepers;
  state.announce_change();
}

void updates::wait() {
  run_unlocked([] {
    const std::uint64_t seen = shared()->changes;
    {
      const Released released;
      check_interrupt();
    }
    if (shared()->changes == seen) sleep_briefly();
  });
}

std::string source_line() {
  return host.source_line == nullptr || host_is_unlocked ? "" : host.source_line();
}

BriefLock::BriefLock() { brief_mutex.lock(); }
BriefLock::~BriefLock() { brief_mutex.unlock(); }

void run_unlocked(const std::function<void()>& work) {
  if (host_is_unlocked) return work();
  const HostLockState unlocked(true);
  if (host.run_unlocked == nullptr) return work();
  host.run_unlocked(work);
}

InterruptFlag::InterruptFlag(const std::atomic<bool>& flag) { interrupt_flag = &flag; }
InterruptFlag::~InterruptFlag() { interrupt_flag = nullptr; }

void check_interrupt() {
  if (interrupt_flag != nullptr) {
    if (*interrupt_flag) throw Error("the program was interrupted");
    return;
  }
  if (host.check_interrupt == nullptr || !host_is_unlocked) return;
  thread_local Clock::time_point last_check = Clock::now();
  const Clock::time_point now = Clock::now();
  if (now - last_check < std::chrono::milliseconds(host.interrupt_period_ms)) return;
  last_check = now;
  // The host may run code of its own here, under its lock.
  const HostLockState locked(false);
  host.check_interrupt();
}

}  // namespace graph
}  // namespace steppe
