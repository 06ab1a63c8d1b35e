#include "runtime/thread_pool.h"

#include <pthread.h>
#include <sched.h>
#include <unistd.h>

#include <atomic>
#include <chrono>
#include <csignal>
#include <exception>
#include <memory>
#include <system_error>
#include <thread>
#include <vector>

#include "runtime/processor.h"

namespace steppe::runtime {
namespace {

using Clock = std::chrono::steady_clock;

// How a thread waits: it spins, then lets others on its core run, and in the end sleeps.
struct Patience {
  std::chrono::microseconds before_yielding;
  std::chrono::microseconds before_sleeping;
};
// A worker stays awake through the gaps inside and between steps. The caller never yields, since
// on a busy machine that would give a whole time slice away in the middle of a step.
constexpr Patience kWorkerPatience{std::chrono::microseconds(20), std::chrono::microseconds(1000)};
constexpr Patience kCallerPatience{std::chrono::microseconds(300), std::chrono::microseconds(300)};

// The system's id of the newest worker, or 0.
std::atomic<pid_t> newest_worker = 0;

// A number that one thread sets and one other waits on.
class Signal {
 public:
  std::uint64_t value() const { return value_.load(std::memory_order_acquire); }

  void set(std::uint64_t value) {
    value_ = value;
    if (!sleeping_) return;
    ++wakings_;
    wakings_.notify_one();
  }

  void await_at_least(std::uint64_t wanted, const Patience& patience) {
    if (spin(wanted, patience)) return;
    sleeping_ = true;
    for (std::uint32_t seen = wakings_; value_ < wanted; seen = wakings_) wakings_.wait(seen);
    sleeping_ = false;
  }

 private:
  bool spin(std::uint64_t wanted, const Patience& patience) const {
    for (Clock::time_point start;;) {
      for (int i = 0; i < 64; ++i) {
        if (value() >= wanted) return true;
        pause_briefly();
      }
      const Clock::time_point now = Clock::now();
      if (start == Clock::time_point()) start = now;
      if (now - start > patience.before_sleeping) return false;
      if (now - start > patience.before_yielding) std::this_thread::yield();
    }
  }

  std::atomic<std::uint64_t> value_ = 0;
  std::atomic<std::uint32_t> wakings_ = 0;
  std::atomic<bool> sleeping_ = false;
};

// One part of each job is offered to each worker. If the worker has not taken it by the time the
// caller is free, as on a crowded machine, the caller does it instead.
struct Worker {
  // These hold the numbers of jobs.
  alignas(128) Signal offered;
  std::atomic<std::uint64_t> taken = 0;
  void (*task)(const void*, int) = nullptr;
  const void* context = nullptr;
  alignas(128) Signal finished;
  std::exception_ptr error;

  bool take(std::uint64_t job) {
    std::uint64_t previous = job - 1;
    return taken.compare_exchange_strong(previous, job);
  }

  void perform(int part) {
    try {
      task(context, part);
    } catch (...) {
      error = std::current_exception();
    }
  }

  [[noreturn]] void serve(int part) {
    // Signals belong to the user's threads.
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, nullptr);
    flush_denormals();
    newest_worker = gettid();
    for (std::uint64_t job = 0;;) {
      offered.await_at_least(job + 1, kWorkerPatience);
      job = offered.value();
      if (!take(job)) continue;
      perform(part);
      finished.set(job);
    }
  }

  std::exception_ptr complete(std::uint64_t job, int part) {
    if (finished.value() < job && take(job)) {
      perform(part);
    } else {
      finished.await_at_least(job, kCallerPatience);
    }
    return error ? std::exchange(error, nullptr) : nullptr;
  }
};

// Never destroyed: its threads end with the process, so no order of exit can hang.
struct Pool {
  std::atomic<bool> busy = false;
  std::vector<std::unique_ptr<Worker>> workers;
  // How many jobs each worker has been offered.
  std::vector<std::uint64_t> jobs;

  void grow_to(int count) {
    while (workers.size() < count) {
      workers.push_back(std::make_unique<Worker>());
      jobs.resize(workers.size());
      try {
        std::thread(&Worker::serve, workers.back().get(), static_cast<int>(workers.size()))
            .detach();
      } catch (const std::system_error&) {
        continue;  // A worker with no thread never takes its part, so the caller does.
      }
    }
  }

  std::exception_ptr run(int parts, void (*task)(const void*, int), const void* context) {
    std::exception_ptr error;
    int offers = 0;
    try {
      grow_to(parts - 1);
      for (; offers < parts - 1; ++offers) {
        Worker& worker = *workers[offers];
        worker.task = task;
        worker.context = context;
        worker.offered.set(++jobs[offers]);
      }
      task(context, 0);
    } catch (...) {
      error = std::current_exception();
    }
    for (int i = 0; i < offers; ++i) {
      const std::exception_ptr other = workers[i]->complete(jobs[i], i + 1);
      if (!error) error = other;
    }
    return error;
  }
};

Pool& pool() {
  static Pool* instance = [] {
    // A forked child has none of the threads, so it starts afresh.
    pthread_atfork(nullptr, nullptr, [] {
 instance = new Pool;
 newest_worker = 0;
 });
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

bool is_held_to_one_core() {
  cpu_set_t own;
  cpu_set_t workers;
  return sched_getaffinity(0, sizeof own, &own) == 0 && CPU_COUNT(&own) == 1 &&
         sched_getaffinity(newest_worker, sizeof workers, &workers) == 0 &&
         CPU_EQUAL(&own, &workers);
}

FlushDenormals::FlushDenormals() : saved_(flush_denormals()) {}
FlushDenormals::~FlushDenormals() { restore_float_mode(saved_); }

}  // namespace steppe::runtime
