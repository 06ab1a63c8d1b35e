// Which core each of the pool's threads runs on. The operating system decides, and the pool
// corrects it in two cases that the scheduler cannot see: a preempted thread holds up all others in
// its job, and two of the pool's threads on one core only take turns. No thread stays pinned.
#pragma once

#include <sched.h>
#include <sys/types.h>

#include <array>
#include <atomic>
#include <cstdint>
#include <ctime>
#include <optional>

#include "runtime/pool/waiting.h"
#include "system/topology.h"

namespace steppe::runtime::pool {

// The placement of one worker, or of one calling thread. It is never destroyed.
class alignas(kFalseSharingBytes) Placement {
 public:
  static constexpr int kNoCore = -1;

  // This thread's placement. A thread that is not in the pool gets a dummy, which is never moved.
  static Placement& own();
  // Call it in a forked child, which has none of the threads.
  static void forget_all();

  // Call it before any thread can be moved to a free core.
  static void describe_cores(system::Topology topology);

  // Only the thread itself calls these four. `adopt` makes this placement the thread's own.
  void adopt(bool is_worker);
  void release();
  void allow_moves();
  // Once it returns, the thread has its own affinity and keeps it. True if moves were allowed.
  bool forbid_moves();

  // Notes the core that this thread is on. A worker that finds another of the pool's threads there
  // moves to a free core.
  void note_core();
  // Call it when the thread is about to sleep or to leave the pool.
  void vacate() { core_.store(kNoCore, std::memory_order_relaxed); }

  // The nanoseconds for which the thread has run, or nothing if others may not move it.
  std::optional<std::int64_t> time_run() const;
  // The core on which it is ready to run, or kNoCore if it sleeps.
  int ready_on() const;
  // Moves the thread to that core. False if it may not be moved, or its affinity forbids that core.
  bool move_to(int core);
  // Moves the thread to a core that has none of the pool's threads, if there is one.
  void move_to_free_core();

 private:
  enum class State : std::uint8_t { Fixed, Movable, Moving };

  bool move_within(const cpu_set_t& wanted);

  std::atomic<State> state_ = State::Fixed;
  std::atomic<pid_t> thread_ = 0;
  std::atomic<clockid_t> clock_ = 0;
  std::atomic<int> core_ = kNoCore;
  std::atomic<bool> is_worker_ = false;
  Clock::time_point last_search_;
};

// The CPUs to try in turn for a thread that must leave `here`: those of the fastest free cores on
// its node, those of any core that is wholly free, and any that is free.
std::array<cpu_set_t, 3> cpus_to_try(const system::Topology& topology, const cpu_set_t& taken,
                                     int here);

}  // namespace steppe::runtime::pool
