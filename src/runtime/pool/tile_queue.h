// The work-stealing queue of one team. The leader posts a job, and the team's threads claim its
// tiles and report them done.
//
// Each seat is the *home* of one range of the tiles. Its thread claims them from the front, and
// other threads steal from the back. Nothing here waits, and nothing is reset between jobs, so a
// thread may come and go at any time.
#pragma once

#include <atomic>
#include <cstdint>
#include <vector>

#include "runtime/pool/waiting.h"
#include "runtime/thread_pool.h"

namespace steppe::runtime::pool {

// All that a thread needs in order to claim a tile, in one word.
struct Job {
  std::uint64_t number : 40 = 0;
  std::uint64_t seats : 11 = 0;
  std::uint64_t tiles : 12 = 0;
  // Whether each tile leads a team.
  std::uint64_t has_teams : 1 = 0;

  int seat_count() const { return static_cast<int>(seats); }
  // A seat is the home of the tiles from this one up to the next seat's first tile.
  int first_tile(int seat) const {
    return (seat * static_cast<int>(tiles) + seat_count() - 1) / seat_count();
  }
  bool operator==(const Job&) const = default;
};

class TileQueue {
 public:
  static constexpr int kNoTile = -1;
  // Finished tiles are counted in a combining tree. This is how many seats, or groups of seats,
  // report to one counter. It is an estimate: it bounds the contention on a counter, and gives up
  // to 8 threads a single one.
  static constexpr int kFanIn = 8;

  explicit TileQueue(int seats) : homes_(seats), counters_(seats + kFanIn) {}

  Job job() const { return job_; }
  // Call it only once the previous job is done. The leader runs tile 0 without claiming it.
  Job post(int seats, int tiles, bool has_teams, Task task);
  // Only a thread that holds a tile may call these two, since the next job overwrites them.
  std::uint64_t posters_float_mode() const { return float_mode_; }
  Task task() const { return {call_, context_.load(std::memory_order_relaxed)}; }

  // Gives the first or the last tile that is left at a home, or kNoTile.
  int claim(Job job, int home, bool from_end);
  // Reports that so many tiles from that home are done.
  void report(Job job, int home, int tiles);
  // Only the leader calls these two. Its own tiles bypass the counters if the tree has one level.
  void report_own(Job job, int tiles);
  bool is_done() const { return done_ == posted_; }

  // A cache line takes about 100 ns to come from another core, so these fetch lines ahead of time:
  // what the task captures, and a home's cursor after other threads have looked at it.
  void prefetch_context() const;
  void prefetch_cursor(int home);

 private:
  // How many tiles of job `number` have been taken from each end of a home. For any other job, none
  // have been taken.
  struct Cursor {
    std::uint64_t number : 40 = 0;
    std::uint64_t front : 12 = 0;
    std::uint64_t back : 12 = 0;
  };
  struct alignas(kFalseSharingBytes) Home {
    std::atomic<Cursor> cursor = Cursor{};
    std::atomic<bool> touched = false;
  };
  struct alignas(kFalseSharingBytes) Counter {
    std::atomic<int> tiles = 0;
  };

  std::vector<Home> homes_;
  // The counter of a group of seats is at the group's first seat plus its level in the tree.
  std::vector<Counter> counters_;
  alignas(kFalseSharingBytes) std::atomic<Job> job_ = Job{};
  std::atomic<const void*> context_ = nullptr;
  decltype(Task::call) call_ = nullptr;
  std::uint64_t float_mode_ = 0;
  // Both count the tiles of all jobs so far that pass through the tree.
  alignas(kFalseSharingBytes) std::atomic<std::uint32_t> done_ = 0;
  alignas(kFalseSharingBytes) std::uint32_t posted_ = 0;
};

}  // namespace steppe::runtime::pool
