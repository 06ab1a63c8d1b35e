// A team is a *leader*, which posts one job after another, and *members*, which take a seat once
// and then help with each job. The leader waits for tiles and never for threads, so any member may
// be late or absent.
#pragma once

#include <atomic>
#include <exception>
#include <memory>
#include <mutex>
#include <vector>

#include "runtime/pool/placement.h"
#include "runtime/pool/tile_queue.h"
#include "runtime/thread_pool.h"

namespace steppe::runtime::pool {

class Team;

// What this thread is doing.
struct Role {
  // The team that it leads within a tile, if any.
  Team* inner_team = nullptr;
  // Whether it is in a tile that has no inner team. A nested job then runs on this thread alone.
  bool is_alone = false;
};
Role& own_role();

// One value of a counter. A member stays in its seat until the counter moves on.
struct Epoch {
  const std::atomic<std::uint64_t>* number;
  std::uint64_t value;

  bool is_over() const { return *number != value; }
};

// A team is never destroyed, because a preempted member may look at it at any later time.
class Team {
 public:
  // The team at `place`, which is replaced by a larger one if it has too few seats.
  static Team& with_seats(std::atomic<Team*>& place, int seats);

  // Makes this thread the leader. Up to `seats` threads work, of which `expected` are sure to come.
  void open(int seats, int expected);
  // For the leader. With a `team_size` over 1, each tile leads a team of that size.
  void run(int threads, int tiles, int team_size, Task task);

  bool has_seat(int seat) const { return seat < std::ssize(seats_); }
  // Works as a member until the epoch ends. False if the seat is taken.
  bool serve(int seat, Epoch epoch);
  // Call it after ending an epoch.
  void wake_members() { members_.notify_all(); }

 private:
  struct alignas(kFalseSharingBytes) Seat {
    std::atomic<Placement*> thread = nullptr;
    // The team that this seat's tiles lead.
    std::atomic<Team*> inner = nullptr;
    alignas(kFalseSharingBytes) std::atomic<bool> is_working = false;
  };

  Team(int seats, Team* outgrown) : queue_(seats), seats_(seats), outgrown_(outgrown) {}

  void close();
  void work(Job job, int seat);
  int run_tiles_of(Job job, int seat, int home);
  bool take_tiles(Job job, int seat, int home);
  void steal(Job job, int seat, int most_misses);
  void run_tile(Job job, int tile, int seat);
  void lead_inner_team(int tile, int seat);
  bool join_inner_team(Job job, int seat);
  bool join(int seat);

  void await_tiles(Job job);
  void lend_core(Seat& seat, int from);
  void await_job(Job job, std::uint32_t openings, int seat, Epoch epoch, Clock::time_point& since);

  TileQueue queue_;
  std::vector<Seat> seats_;
  // The smaller team that this one replaced. It is kept only so that leak checkers find it.
  [[maybe_unused]] Team* outgrown_;
  // No more seats than this are in use, and none once the team has broken up.
  std::atomic<int> size_ = 0;
  int expected_ = 1;

  // The size of each inner team, and how many of its threads are sure to come. Only a thread that
  // holds a tile of a job with teams reads them.
  int team_size_ = 1;
  int expected_in_each_ = 1;

  // How many inner teams have opened so far.
  alignas(kFalseSharingBytes) std::atomic<std::uint32_t> openings_ = 0;
  // How often this team has closed, if it is an inner one. Each closing ends its members' epoch.
  std::atomic<std::uint64_t> closings_ = 0;
  alignas(kFalseSharingBytes) EventCount members_;
  EventCount leader_;

  std::mutex failure_mutex_;
  std::exception_ptr failure_;
  int failed_tile_ = 0;
};

}  // namespace steppe::runtime::pool
