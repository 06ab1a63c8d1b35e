#include "runtime/pool/team.h"

#include <bit>
#include <thread>

namespace steppe::runtime::pool {
namespace {

// These times are estimates, each from the order of size that its comment gives.
//
// A spinning thread answers a job within this time, which is some tens of cache misses.
constexpr Micros kResponseTime{2};
// A runnable thread that has not run for this long, far more than an interrupt takes, has been
// preempted for a time slice.
constexpr Micros kStall{20};
// How long threads spin before they sleep. Members stay awake through the gaps inside and between
// steps.
constexpr Micros kMemberSpinTime{1000};
constexpr Micros kLeaderSpinTime{300};
// A sleeping leader looks this often for a member that has lost its core.
constexpr Micros kLeaderSleep{500};
// Any other sleep that has a limit.
constexpr Micros kLongSleep{4000};

thread_local Role role;

class RoleScope {
 public:
  explicit RoleScope(Role given) : outer_(std::exchange(role, given)) {}
  ~RoleScope() { role = outer_; }
  RoleScope(const RoleScope&) = delete;
  RoleScope& operator=(const RoleScope&) = delete;

 private:
  Role outer_;
};

class FloatModeScope {
 public:
  explicit FloatModeScope(std::uint64_t mode) : outer_(float_mode()), differs_(mode != outer_) {
    if (differs_) restore_float_mode(mode);
  }
  ~FloatModeScope() {
    if (differs_) restore_float_mode(outer_);
  }
  FloatModeScope(const FloatModeScope&) = delete;
  FloatModeScope& operator=(const FloatModeScope&) = delete;

 private:
  std::uint64_t outer_;
  bool differs_;
};

void poll_alone() {
  const PollWhileWaiting* const poll = PollWhileWaiting::own();
  if (poll == nullptr) return;
  const RoleScope alone({.is_alone = true});
  (*poll)();
}

// Spins for a moment. If `other` was runnable but did not run in all that time, returns the core
// that it waits for.
template <class Predicate>
int core_if_preempted(const Placement* other, const Predicate& is_over) {
  const std::optional<std::int64_t> before = other != nullptr ? other->time_run() : std::nullopt;
  if (spin_until(is_over, kStall) || !before || other->time_run() != before)
    return Placement::kNoCore;
  const int core = other->ready_on();
  return other->time_run() == before && !is_over() ? core : Placement::kNoCore;
}

}  // namespace

Role& own_role() { return role; }

Team& Team::with_seats(std::atomic<Team*>& place, int seats) {
  Team* team = place.load(std::memory_order_acquire);
  if (team == nullptr || std::ssize(team->seats_) < seats)
    place = team = new Team(static_cast<int>(std::bit_ceil<unsigned>(seats)), team);
  return *team;
}

void Team::open(int seats, int expected) {
  Placement* const own = &Placement::own();
  if (seats_[0].thread.load(std::memory_order_relaxed) != own) seats_[0].thread = own;
  if (expected_ != expected) expected_ = expected;
  if (size_ != seats) size_ = seats;
}

void Team::close() {
  size_ = 0;
  ++closings_;
  members_.notify_all();
}

void Team::run(int threads, int tiles, int team_size, Task task) {
  const int seats = std::min({threads, size_.load(), tiles * team_size});
  const bool has_teams = team_size > 1;
  if (seats == 1 || (!has_teams && expected_ == 1 && seats_[1].thread == nullptr)) {
    const RoleScope alone({.is_alone = true});
    for (int tile = 0; tile < tiles; ++tile) task(tile, 0);
    return;
  }
  if (has_teams) {
    team_size_ = std::min(team_size, seats);
    expected_in_each_ = (std::min(seats, expected_) + tiles - 1) / tiles;
  }
  Placement::own().note_core();
  const Job job = queue_.post(seats, tiles, has_teams, task);
  members_.notify(seats);
  run_tile(job, 0, 0);
  queue_.report_own(job, 1 + run_tiles_of(job, 0, 0));
  await_tiles(job);
  if (failure_) std::rethrow_exception(std::exchange(failure_, nullptr));
}

bool Team::serve(int seat, Epoch epoch) {
  if (Placement* none = nullptr;
      !seats_[seat].thread.compare_exchange_strong(none, &Placement::own())) {
    return false;
  }
  Clock::time_point idle_since;
  for (Job last;;) {
    const std::uint32_t openings = openings_;
    const Job job = queue_.job();
    if (epoch.is_over()) break;
    if (seat < job.seat_count() && job != last) {
      work(last = job, seat);
      idle_since = {};
    }
    if (seat < job.seat_count() && job.has_teams && join_inner_team(job, seat)) {
      idle_since = {};
    } else {
      poll_alone();
      await_job(job, openings, seat, epoch, idle_since);
    }
  }
  seats_[seat].thread = nullptr;
  return true;
}

void Team::work(Job job, int seat) {
  queue_.prefetch_context();
  Placement::own().note_core();
  // A seat with no tile of its own is meant for an inner team, whose leader is about to open it.
  const bool is_follower = job.first_tile(seat) == job.first_tile(seat + 1);
  const int leader = (job.first_tile(seat) - 1) * job.seat_count() / static_cast<int>(job.tiles);
  const auto has_joined = [&] {
    Team* const team = seats_[leader].inner;
    return queue_.job() != job || (team != nullptr && team->join(seat - leader));
  };
  if (is_follower) {
    spin_until(has_joined, kResponseTime);
  } else {
    take_tiles(job, seat, seat);
  }
  queue_.prefetch_cursor(seat);
  steal(job, seat, TileQueue::kFanIn);
}

int Team::run_tiles_of(Job job, int seat, int home) {
  int count = 0;
  for (int tile = 0; (tile = queue_.claim(job, home, home != seat)) != TileQueue::kNoTile; ++count)
    run_tile(job, tile, seat);
  return count;
}

bool Team::take_tiles(Job job, int seat, int home) {
  seats_[seat].is_working.store(true, std::memory_order_relaxed);
  const int count = run_tiles_of(job, seat, home);
  seats_[seat].is_working.store(false, std::memory_order_relaxed);
  if (count == 0) return false;
  queue_.report(job, home, count);
  leader_.notify_all();
  return true;
}

void Team::steal(Job job, int seat, int most_misses) {
  const int seats = job.seat_count();
  for (int i = 1, misses = 0; i < seats && misses < most_misses; ++i) {
    if (seat == 0 ? queue_.is_done() : queue_.job() != job) return;
    misses = take_tiles(job, seat, (seat + i) % seats) ? 0 : misses + 1;
  }
}

void Team::run_tile(Job job, int tile, int seat) {
  const FloatModeScope mode(queue_.posters_float_mode());
  try {
    if (job.has_teams) return lead_inner_team(tile, seat);
    const RoleScope alone({.is_alone = true});
    queue_.task()(tile, seat);
  } catch (...) {
    const std::lock_guard lock(failure_mutex_);
    if (failure_ && failed_tile_ < tile) return;
    failure_ = std::current_exception();
    failed_tile_ = tile;
  }
}

void Team::lead_inner_team(int tile, int seat) {
  Team& inner = with_seats(seats_[seat].inner, team_size_);
  inner.open(team_size_, expected_in_each_);
  ++openings_;
  members_.notify(queue_.job().seat_count());
  leader_.notify_all();
  const RoleScope leading({.inner_team = &inner});
  try {
    queue_.task()(tile, seat);
  } catch (...) {
    inner.close();
    throw;
  }
  inner.close();
}

// Serves in the nearest inner team that has a free seat, until that team closes.
bool Team::join_inner_team(Job job, int seat) {
  const int seats = job.seat_count();
  for (int distance = 1; distance < seats; ++distance) {
    Team* const team = seats_[(seat + seats - distance) % seats].inner;
    if (team == nullptr) continue;
    for (int place = 1; place < team->size_; ++place) {
      if (team->join(place)) return true;
    }
  }
  return false;
}

bool Team::join(int seat) {
  const Epoch epoch{&closings_, closings_};
  return seat < size_ && seats_[seat].thread == nullptr && serve(seat, epoch);
}

void Team::await_tiles(Job job) {
  const auto is_done = [this] { return queue_.is_done(); };
  const int seats = job.seat_count();
  steal(job, 0, TileQueue::kFanIn);
  if (seats > TileQueue::kFanIn + 1 && !spin_until(is_done, kResponseTime)) steal(job, 0, seats);
  Clock::time_point since;
  for (int watched = 0; !is_done();) {
    const std::uint32_t openings = openings_;
    const auto has_news = [&] { return is_done() || openings_ != openings; };
    if ((job.has_teams && join_inner_team(job, 0)) || spin_until(has_news, kStall)) continue;
    poll_alone();
    for (int i = 1; i < seats; ++i) {
      watched = watched % (seats - 1) + 1;
      if (seats_[watched].is_working.load(std::memory_order_relaxed)) break;
    }
    const int core = core_if_preempted(seats_[watched].thread, has_news);
    if (core != Placement::kNoCore) {
      lend_core(seats_[watched], core);
    } else if (since == Clock::time_point()) {
      since = Clock::now();
    } else if (Clock::now() - since > kLeaderSpinTime) {
      leader_.wait_unless(has_news, 0, kLeaderSleep);
    }
  }
}

// The leader lends its own core to a preempted member, and sleeps. The member finishes its tiles
// there, and is then moved back to the core `from`.
void Team::lend_core(Seat& seat, int from) {
  Placement* const member = seat.thread;
  const int here = sched_getcpu();
  if (member == nullptr || !seat.is_working.load(std::memory_order_relaxed)) return;
  Placement::own().vacate();
  if (from != here && !member->move_to(here)) return;
  const auto is_over = [&] { return queue_.is_done() || !seat.is_working; };
  for (; !is_over(); poll_alone()) leader_.wait_unless(is_over, 0, kLongSleep);
  if (from != here) {
    member->move_to(from);
  } else {
    member->move_to_free_core();
  }
  Placement::own().note_core();
}

void Team::await_job(Job job, std::uint32_t openings, int seat, Epoch epoch,
                     Clock::time_point& since) {
  const auto has_news = [&] {
    return queue_.job() != job || openings_ != openings || epoch.is_over();
  };
  // A member that has no seat in the jobs skips this first spin. Otherwise each new job would end
  // its wait before it read the clock, and it would never sleep.
  if (seat < job.seat_count() && spin_until(has_news, kStall)) return;
  if (since == Clock::time_point()) since = Clock::now();
  while (Clock::now() - since < kMemberSpinTime) {
    std::this_thread::yield();
    // Everybody waits for a preempted leader, so the member in seat 1 gives it its own core.
    Placement* const leader = seat == 1 ? seats_[0].thread.load() : nullptr;
    const int core = core_if_preempted(leader, has_news), here = sched_getcpu();
    if (core == here) {
      Placement::own().move_to_free_core();
    } else if (core != Placement::kNoCore && leader->move_to(here)) {
      Placement::own().move_to(core);
    }
    if (has_news()) return;
  }
  // Unless this thread polls, it wakes only for a job that has a seat for it, or at the end of the
  // epoch.
  members_.wait_unless(has_news, seat, PollWhileWaiting::own() ? kLongSleep : EventCount::kForever);
}

}  // namespace steppe::runtime::pool
