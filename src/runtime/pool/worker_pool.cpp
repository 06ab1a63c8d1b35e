#include "runtime/pool/worker_pool.h"

#include <pthread.h>
#include <unistd.h>

#include <bit>
#include <csignal>
#include <system_error>
#include <thread>

#include "runtime/thread_count.h"

namespace steppe::runtime::pool {
namespace {

// A change of affinity is noticed after this long.
constexpr Micros kBetweenCounts{20'000};

// The callers to assign workers to. While there is none, the workers wait in the team of caller 0.
std::uint64_t served(std::uint64_t present) { return present == 0 ? 1 : present; }

int position_of_bit(std::uint64_t bits, int index) {
  for (int i = 0; i < index; ++i) bits &= bits - 1;
  return std::countr_zero(bits);
}

}  // namespace

WorkerPool& WorkerPool::get() {
  static WorkerPool* instance = [] {
    // A forked child has none of the threads, so it starts afresh.
    pthread_atfork(nullptr, nullptr, [] {
      Placement::forget_all();
      instance = new WorkerPool;
    });
    return new WorkerPool;
  }();
  return *instance;
}

int WorkerPool::enter() {
  std::uint64_t before = present_;
  int caller = 0;
  do {
    caller = std::countr_one(before);
    if (caller == kMostCallers) return kNoCaller;
  } while (!present_.compare_exchange_weak(before, before | std::uint64_t{1} << caller));
  callers_[caller].placement.adopt(/*is_worker=*/false);
  if (before != 0) reassign_workers();
  cores();
  return caller;
}

void WorkerPool::leave(int caller) {
  Placement& placement = callers_[caller].placement;
  placement.release();
  // The first caller is likely to come back, and meanwhile needs its core.
  if (caller > 0) placement.vacate();
  const std::uint64_t bit = std::uint64_t{1} << caller;
  if (present_.fetch_and(~bit) != 1) reassign_workers();
}

Team& WorkerPool::team_of(int caller, int threads) {
  const auto to_run = [&] {
    return std::min<int>(wanted_, pretended_cores_ > 0 ? pretended_cores_ : cores_);
  };
  if (threads > wanted_ || to_run() != running_) {
    const std::lock_guard lock(spawn_mutex_);
    wanted_ = std::max<int>(wanted_, threads);
    const int running = to_run();
    // A new thread inherits its creator's affinity, which is narrow during a move.
    Placement& own = callers_[caller].placement;
    const bool was_movable = own.forbid_moves();
    spawn(running - 1);
    if (was_movable) own.allow_moves();
    running_ = running;
    reassign_workers();
  }
  const int seats = running_;
  std::atomic<Team*>& place = callers_[caller].team;
  Team* const before = place;
  Team& team = Team::with_seats(place, seats);
  team.open(seats, seats);
  if (&team != before) {
    reassign_workers();
    if (before != nullptr) before->wake_members();
  }
  return team;
}

int WorkerPool::cores() {
  if (const int pretended = pretended_cores_; pretended > 0) return pretended;
  const Clock::time_point now = Clock::now();
  if (cores_ > 0 && now - cores_counted_.load() < kBetweenCounts) return cores_;
  // If the user pins a calling thread, the workers keep their own affinity, so both count.
  cpu_set_t own, workers;
  const bool is_known = sched_getaffinity(0, sizeof own, &own) == 0 &&
                        sched_getaffinity(newest_worker_, sizeof workers, &workers) == 0;
  if (is_known) CPU_OR(&own, &own, &workers);
  const int count =
      is_known ? CPU_COUNT(&own) : static_cast<int>(std::thread::hardware_concurrency());
  cores_counted_ = now;
  return cores_ = std::clamp(count, 1, most_running_threads());
}

int WorkerPool::pretend_cores(int cores) {
  this->cores();
  return pretended_cores_.exchange(cores);
}

void WorkerPool::spawn(int workers) {
  if (workers_.empty() && workers > 0) Placement::describe_cores(system::own_topology());
  while (std::ssize(workers_) < workers) {
    const auto worker = static_cast<int>(workers_.size());
    try {
      std::thread(&WorkerPool::serve, this, worker, std::ref(workers_.emplace_back())).detach();
    } catch (const std::system_error&) {
      continue;  // Its seat stays empty, so others take its tiles.
    }
  }
}

void WorkerPool::serve(int worker, Placement& placement) {
  // Signals belong to the user's threads.
  sigset_t all;
  sigfillset(&all);
  pthread_sigmask(SIG_BLOCK, &all, nullptr);
  // Most jobs ask for this mode.
  flush_denormals();
  placement.adopt(/*is_worker=*/true);
  placement.allow_moves();
  newest_worker_ = gettid();
  for (;;) {
    const Epoch epoch{&assignment_epoch_, assignment_epoch_};
    const std::uint64_t callers = served(present_);
    const int count = std::popcount(callers), seat = 1 + worker / count;
    Team* const team = callers_[position_of_bit(callers, worker % count)].team;
    if (worker + count >= running_ || team == nullptr || !team->has_seat(seat)) {
      while (!epoch.is_over()) idle_workers_.wait_unless([&] { return epoch.is_over(); });
    } else if (!team->serve(seat, epoch)) {
      // The worker that had the seat in the previous assignment is still finishing a tile.
      idle_workers_.wait_unless([&] { return epoch.is_over(); }, 0, Micros(200));
    }
  }
}

void WorkerPool::reassign_workers() {
  ++assignment_epoch_;
  idle_workers_.notify();
  for (Caller& caller : callers_) {
    Team* const team = caller.team;
    if (team != nullptr) team->wake_members();
  }
}

}  // namespace steppe::runtime::pool
