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
  int part = 0;
  // How many it has been offered. Only the thread that offers them reads this.
  std::uint64_t jobs = 0;
  alignas(128) Signal finished;
  std::exception_ptr error;

  bool take(std::uint64_t job) {
    std::uint64_t previous = job - 1;
    return taken.compare_exchange_strong(previous, job);
  }

  void perform() {
    try {
      task(context, part);
    } catch (...) {
      error = std::current_exception();
    }
  }

  [[noreturn]] void serve() {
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
      perform();
      finished.set(job);
    }
  }

  std::exception_ptr complete() {
    if (finished.value() < jobs && take(jobs)) {
      perform();
    } else {
      finished.await_at_least(jobs, kCallerPatience);
    }
    return error ? std::exchange(error, nullptr) : nullptr;
  }
};

// Never destroyed: its threads end with the process, so no order of exit can hang.
struct Pool {
  std::atomic<bool> busy = false;
  std::vector<std::unique_ptr<Worker>> workers;

  void grow_to(int count) {
    while (workers.size() < count) {
      workers.push_back(std::make_unique<Worker>());
      try {
        std::thread(&Worker::serve, workers.back().get()).detach();
      } catch (const std::system_error&) {
        continue;  // A worker with no thread never takes its part, so the caller does.
      }
    }
  }

  // Counting the pool's holder as thread 0, part i goes to thread `leader` + i * `stride`.
  void run(int leader, int stride, int parts, void (*task)(const void*, int), const void* context) {
    const auto worker_of = [&](int part) -> Worker& {
      return *workers[leader + part * stride - 1];
    };
    for (int part = 1; part < parts; ++part) {
      Worker& worker = worker_of(part);
      worker.task = task;
      worker.context = context;
      worker.part = part;
      worker.offered.set(++worker.jobs);
    }
    std::exception_ptr error;
    try {
      task(context, 0);
    } catch (...) {
      error = std::current_exception();
    }
    for (int part = 1; part < parts; ++part) {
      const std::exception_ptr other = worker_of(part).complete();
      if (!error) error = other;
    }
    if (error) std::rethrow_exception(error);
  }
};

// Holds the pool, unless another call does.
class Hold {
 public:
  explicit Hold(Pool& pool)
      : pool_(pool), held_(!pool.busy.exchange(true, std::memory_order_acquire)) {}
  ~Hold() {
    if (held_) pool_.busy.store(false, std::memory_order_release);
  }
  Hold(const Hold&) = delete;
  Hold& operator=(const Hold&) = delete;

  explicit operator bool() const { return held_; }

 private:
  Pool& pool_;
  bool held_;
};

// Consecutive threads of a pool that is held. The first may give parts to the others.
struct Team {
  Pool* pool = nullptr;
  int leader = 0;
  int size = 0;
};
thread_local Team own_team;

class TeamScope {
 public:
  explicit TeamScope(const Team& team) : outer_(std::exchange(own_team, team)) {}
  ~TeamScope() { own_team = outer_; }
  TeamScope(const TeamScope&) = delete;
  TeamScope& operator=(const TeamScope&) = delete;

 private:
  Team outer_;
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
  if (const Team team = own_team; parts <= team.size && team.pool != nullptr) {
    const TeamScope busy({});
    return team.pool->run(team.leader, 1, parts, task, context);
  }
  Pool& threads = pool();
  if (const Hold hold(threads); hold) {
    threads.grow_to(parts - 1);
    return threads.run(0, 1, parts, task, context);
  }
  for (int part = 0; part < parts; ++part) task(context, part);
}

void parallel_in_teams(int teams, int size, const std::function<void(int)>& fn) {
  if (teams == 1) return fn(0);
  Pool& threads = pool();
  const Hold hold(threads);
  if (!hold) return parallel(teams, fn);
  threads.grow_to(teams * size - 1);
  const auto lead = [&](int team) {
    const TeamScope scope({&threads, team * size, size});
    fn(team);
  };
  using Lead = decltype(lead);
  threads.run(
      0, size, teams, [](const void* context, int team) { (*static_cast<Lead*>(context))(team); },
      &lead);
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
