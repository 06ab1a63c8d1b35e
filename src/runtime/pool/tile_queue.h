// Where a team's leader posts a job, and its threads claim the tiles and report them done. None of
// it waits, and nothing is reset between jobs, so a thread may come and go at any time.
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
  // A seat is the home of the tiles up to the next one's first.
  int first_tile(int seat) const {
    return (seat * static_cast<int>(tiles) + seat_count() - 1) / seat_count();
  }
  bool operator==(const Job&) const = default;
};

class TileQueue {
 public:
  static constexpr int kNoTile = -1;
  // How many seats, or groups of them, report to one counter.
  static constexpr int kFanIn = 8;

  explicit TileQueue(int seats) : homes_(seats), counters_(seats + kFanIn) {}

  Job job() const { return job_; }
  // Only once the last job is done. Tile 0 is the poster's without a claim.
  Job post(int seats, int tiles, bool has_teams, Task task);
  // These two are for those who hold a tile.
  std::uint64_t posters_float_mode() const { return float_mode_; }
  Task task() const { return {call_, context_.load(std::memory_order_relaxed)}; }

  // Gives the first or the last tile that is left at a home, or kNoTile.
  int claim(Job job, int home, bool from_end);
  // So many tiles from that home are done.
  void report(Job job, int home, int tiles);
  // These two are for the poster, whose tiles need not pass through the tree if it has one level.
  void report_own(Job job, int tiles);
  bool is_done() const { return done_ == posted_; }

  // A line takes about 100 ns to come from another core, so these ask for lines ahead of time: what
  // the task captures, and a home's cursor after others have looked at it.
  void prefetch_context() const;
  void prefetch_cursor(int home);

 private:
  // How many tiles of job `number` have been taken from each end. For other jobs, none.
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
  // That of a group lies at its first seat plus its level.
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
