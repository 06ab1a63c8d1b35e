// The process's worker threads, and how they are shared among *callers*: the user's threads that
// start jobs.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <deque>
#include <mutex>

#include "runtime/pool/team.h"

namespace steppe::runtime::pool {

// Each caller leads a team, and the workers are assigned to the teams in turn. Callers and working
// workers together never outnumber the cores. The pool is never destroyed: its threads end with the
// process, so no order of static destructors can hang.
class WorkerPool {
 public:
  static constexpr int kNoCaller = -1;

  static WorkerPool& get();

  // Gives this thread's number as a caller, or kNoCaller if there are too many.
  int enter();
  void leave(int caller);
  // The caller's team, with a seat for each of `threads` threads as far as there are cores for
  // them.
  Team& team_of(int caller, int threads);

  int cores();
  // For PretendCores. With 0, the real cores count again. Returns the earlier setting.
  int pretend_cores(int cores);

 private:
  static constexpr int kMostCallers = 64;

  struct Caller {
    std::atomic<Team*> team = nullptr;
    Placement placement;
  };

  void spawn(int workers);
  [[noreturn]] void serve(int worker, Placement& placement);
  void reassign_workers();

  std::array<Caller, kMostCallers> callers_;
  // A bit for each caller that has entered.
  alignas(kFalseSharingBytes) std::atomic<std::uint64_t> present_ = 0;
  // It grows whenever the workers must be assigned to teams anew.
  alignas(kFalseSharingBytes) std::atomic<std::uint64_t> assignment_epoch_ = 0;
  // How many threads may run, callers included, and the most that any job has asked for.
  std::atomic<int> running_ = 1;
  std::atomic<int> wanted_ = 1;
  EventCount idle_workers_;

  std::atomic<int> cores_ = 0;
  std::atomic<int> pretended_cores_ = 0;
  std::atomic<Clock::time_point> cores_counted_ = Clock::time_point();
  std::atomic<pid_t> newest_worker_ = 0;

  std::mutex spawn_mutex_;
  std::deque<Placement> workers_;
};

}  // namespace steppe::runtime::pool
