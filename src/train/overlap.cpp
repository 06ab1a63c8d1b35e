// Runs a step on a new thread, beside the caller's own work. The caller's work stays on its thread,
// because a host's code may depend on that thread, and signals arrive there.
#include <pthread.h>

#include <atomic>
#include <chrono>
#include <csignal>
#include <future>

#include "graph/context.h"
#include "graph/pending.h"
#include "graph/state_lock.h"
#include "steppe/batches.h"
#include "steppe/config.h"

namespace steppe {

Tensors run_step_while(const Trace& step, const Tensors& arguments,
                       const std::function<void()>& meanwhile) {
  if (!graph::context().is_top_level()) {
    throw TraceError("run_step_while: cannot run under a tape or inside a trace");
  }
  graph::flush(arguments);

  const std::string device = config::device();
  std::atomic<bool> abandoned = false;
  std::promise<void> locked;
  const std::future<void> has_locked = locked.get_future();
  std::future<Tensors> results = std::async(std::launch::async, [&] {
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, nullptr);
    const graph::InterruptFlag interrupt(abandoned);
    const graph::StateLock lock;
    locked.set_value();
    const DeviceScope callers_device(device);
    return step(arguments);
  });
  try {
    graph::run_unlocked([&] { has_locked.wait(); });
    meanwhile();
    graph::run_unlocked([&] {
      while (results.wait_for(std::chrono::milliseconds(10)) != std::future_status::ready) {
        graph::check_interrupt();
      }
    });
  } catch (...) {
    abandoned = true;
    graph::run_unlocked([&] { results.wait(); });
    throw;
  }
  return results.get();
}

}  // namespace steppe
