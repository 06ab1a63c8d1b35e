#include "graph/state_lock.h"

#include <pthread.h>

#include <chrono>
#include <mutex>
#include <new>

#include "steppe/config.h"
#include "steppe/error.h"

namespace steppe {
namespace {

using Clock = std::chrono::steady_clock;
constexpr auto kInterruptPeriod = std::chrono::milliseconds(50);

config::Host host;
thread_local bool host_is_unlocked = false;
thread_local int lock_depth = 0;
thread_local const std::atomic<bool>* interrupt_flag = nullptr;

std::mutex& state_mutex() {
  static std::mutex mutex;
  // The thread that held it does not exist in a forked child.
  [[maybe_unused]] static const int registered = pthread_atfork(nullptr, nullptr, [] {
    if (lock_depth == 0) new (&mutex) std::mutex;
  });
  return mutex;
}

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

namespace graph {

void StateLock::acquire() {
  if (held_) return;
  if (lock_depth == 0 && !state_mutex().try_lock()) run_unlocked([] { state_mutex().lock(); });
  ++lock_depth;
  held_ = true;
}

void StateLock::release() {
  if (!held_) return;
  held_ = false;
  if (--lock_depth == 0) state_mutex().unlock();
}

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
  if (now - last_check < kInterruptPeriod) return;
  last_check = now;
  // The host may run code of its own here, under its lock.
  const HostLockState locked(false);
  host.check_interrupt();
}

}  // namespace graph
}  // namespace steppe
