#include "runtime/thread_pool.h"

#include <pthread.h>

#include <atomic>
#include <chrono>
#include <csignal>
#include <exception>
#include <memory>
#include <thread>
#include <vector>

#include "runtime/processor.h"

namespace steppe::runtime {
namespace {

using Clock = std::chrono::steady_clock;

// Spinning covers the gaps inside and between steps; yielding lets a thread that shares our core
// run; after that, an idle pool sleeps.
constexpr auto kSpinTime = std::chrono::microseconds(20);
constexpr auto kYieldTime = std::chrono::microseconds(1000);

// A count that one thread raises and one other waits on.
class alignas(128) Signal {
 public:
  void raise(std::uint32_t count) {
    count_ = count;
    if (sleeping_) count_.notify_one();
  }

  void await(std::uint32_t count) {
    if (spin(count)) return;
    sleeping_ = true;
    for (std::uint32_t seen = count_; seen != count; seen = count_) count_.wait(seen);
    sleeping_ = false;
  }

 private:
  bool spin(std::uint32_t count) const {
    for (Clock::time_point start;;) {
      for (int i = 0; i < 64; ++i) {
        if (count_.load(std::memory_order_acquire) == count) return true;
        pause_briefly();
      }
      const Clock::time_point now = Clock::now();
      if (start == Clock::time_point()) start = now;
      if (now - start > kYieldTime) return false;
      if (now - start > kSpinTime) std::this_thread::yield();
    }
  }

  std::atomic<std::uint32_t> count_ = 0;
  std::atomic<bool> sleeping_ = false;
};

struct Worker {
  Signal started;
  Signal finished;
  // Written by the caller before `started`, and by the worker before `finished`.
  std::uint32_t jobs = 0;
  void (*task)(const void*, int) = nullptr;
  const void* context = nullptr;
  std::exception_ptr error;

  [[noreturn]] void serve(int part) {
    // Signals belong to the user's threads.
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, nullptr);
    flush_denormals();
    for (std::uint32_t job = 1;; ++job) {
      started.await(job);
      try {
        task(context, part);
      } catch (...) {
        error = std::current_exception();
      }
      finished.raise(job);
    }
  }
};

// Never destroyed: its threads end with the process, so no order of exit can hang.
struct Pool {
  std::atomic<bool> busy = false;
  std::vector<std::unique_ptr<Worker>> workers;

  void grow_to(int count) {
    workers.reserve(count);
    while (workers.size() < count) {
      auto worker = std::make_unique<Worker>();
      std::thread(&Worker::serve, worker.get(), static_cast<int>(workers.size()) + 1).detach();
      workers.push_back(std::move(worker));
    }
  }

  std::exception_ptr run(int parts, void (*task)(const void*, int), const void* context) {
    std::exception_ptr error;
    int started = 0;
    try {
      grow_to(parts - 1);
      for (; started < parts - 1; ++started) {
        Worker& worker = *workers[started];
        worker.task = task;
        worker.context = context;
        worker.started.raise(++worker.jobs);
      }
      task(context, 0);
    } catch (...) {
      error = std::current_exception();
    }
    for (int i = 0; i < started; ++i) {
      Worker& worker = *workers[i];
      worker.finished.await(worker.jobs);
      if (!worker.error) continue;
      if (!error) error = worker.error;
      worker.error = nullptr;
    }
    return error;
  }
};

Pool& pool() {
  static Pool* instance = [] {
    // A forked child has none of the threads, so it starts afresh.
    pthread_atfork(nullptr, nullptr, [] { instance = new Pool; });
    return new Pool;
  }();
  return *instance;
}

}  // namespace

void run_parts(int parts, void (*task)(const void*, int), const void* context) {
  Pool& threads = pool();
  if (threads.busy.exchange(true, std::memory_order_acquire)) {
    for (int part = 0; part < parts; ++part) task(context, part);
    return;
  }
  const std::exception_ptr error = threads.run(parts, task, context);
  threads.busy.store(false, std::memory_order_release);
  if (error) std::rethrow_exception(error);
}

FlushDenormals::FlushDenormals() : saved_(flush_denormals()) {}
FlushDenormals::~FlushDenormals() { restore_float_mode(saved_); }

}  // namespace steppe::runtime
