// Which core each of the pool's threads runs on. The system decides that, with two exceptions: it
// does not know that a thread which it has set aside for another process holds up the rest, nor
// that two of ours on one core only take turns. No thread stays pinned.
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

// That of a worker, or of whichever caller holds a share of the pool. Never destroyed.
class alignas(kFalseSharingBytes) Placement {
 public:
  static constexpr int kNoCore = -1;

  // That of this thread. One that the pool does not know has an idle one.
  static Placement& own();
  // In a forked child.
  static void forget_all();

  // Call it before any thread can be moved to a free core.
  static void describe_cores(system::Topology topology);

  // These four are for the thread itself.
  void adopt(bool is_worker);
  void release();
  void allow_moves();
  // Once it returns, the thread has its own affinity and keeps it. True if moves were allowed.
  bool forbid_moves();

  // Notes this thread's core. A worker that finds another of ours there goes to a free one.
  void note_core();
  // This thread is about to sleep, or is gone.
  void vacate() { core_.store(kNoCore, std::memory_order_relaxed); }

  // The nanoseconds for which the thread has run, or nothing if others may not move it.
  std::optional<std::int64_t> time_run() const;
  // The core on which it is ready to run, or kNoCore if it sleeps.
  int ready_on() const;
  // False if its affinity forbids that.
  bool move_to(int core);
  // To a core that has none of ours, if there is one.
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
