// Where a team's leader posts a job, and its threads claim the tiles and report them done. None of
// it waits, and nothing is reset between jobs, so a thread may come and go at any time.
#pragma once

#include <atomic>
#include <cstdint>
#include <vector>

#include "runtime/pool/waiting.h"

namespace steppe::runtime::pool {

// All that a thread needs in order to claim a tile, in one word.
struct Job {
  std::uint64_t number : 40 = 0;
  std::uint64_t seats : 11 = 0;
  std::uint64_t tiles : 12 = 0;
  // Whether each tile leads a team. With no tiles, this team has broken up.
  std::uint64_t has_teams : 1 = 0;

  bool is_farewell() const { return has_teams != 0 && tiles == 0; }
  int seat_count() const { return static_cast<int>(seats); }
  // A seat is the home of the tiles up to the next one's first.
  int first_tile(int seat) const {
    return (seat * static_cast<int>(tiles) + seat_count() - 1) / seat_count();
  }
  bool operator==(const Job&) const = default;
};

class Board {
 public:
  static constexpr int kNoTile = -1;
  // How many seats, or groups of them, report to one counter.
  static constexpr int kFanIn = 8;

  explicit Board(int seats) : cursors_(seats), counters_(seats + kFanIn) {}

  Job job() const { return job_; }
  // Only once the last job is done. Tile 0 is the poster's without a claim.
  Job post(int seats, int tiles, bool has_teams);

  // Gives the first or the last tile that is left at a home, or kNoTile.
  int claim(Job job, int home, bool from_end);
  // So many tiles from that home are done.
  void report(Job job, int home, int tiles);
  // For the poster.
  bool is_done() const { return done_ == posted_; }

 private:
  // How many tiles of job `number` have been taken from each end. For other jobs, none.
  struct Cursor {
    std::uint64_t number : 40 = 0;
    std::uint64_t front : 12 = 0;
    std::uint64_t back : 12 = 0;
  };
  template <class T>
  struct alignas(kApart) Alone {
    std::atomic<T> value = T{};
  };

  std::vector<Alone<Cursor>> cursors_;
  // That of a group lies at its first seat plus its level.
  std::vector<Alone<int>> counters_;
  alignas(kApart) std::atomic<Job> job_ = Job{};
  // Both count the tiles of all jobs so far.
  alignas(kApart) std::atomic<std::uint32_t> done_ = 0;
  alignas(kApart) std::uint32_t posted_ = 0;
};

}  // namespace steppe::runtime::pool
