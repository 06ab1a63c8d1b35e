#include "runtime/thread_pool.h"

#include "runtime/pool/roster.h"
#include "runtime/processor.h"

namespace steppe::runtime {
namespace {

using pool::Roster;

// This thread enters the roster with its first job, and leaves it once it has neither a job nor a
// PoolShare.
struct Enlistment {
  int shares = 0;
  bool has_job = false;
  Roster* roster = nullptr;
  int caller = Roster::kNoCaller;

  bool is_in() const { return caller != Roster::kNoCaller; }
  bool enter() {
    if (is_in()) return true;
    roster = &Roster::get();
    caller = roster->enter();
    if (is_in() && shares > 0) pool::Placement::own().allow_moves();
    return is_in();
  }
  void leave_if_idle() {
    if (shares == 0 && !has_job && is_in()) roster->leave(std::exchange(caller, Roster::kNoCaller));
  }
};
thread_local Enlistment enlistment;

class JobScope {
 public:
  JobScope() { enlistment.has_job = true; }
  ~JobScope() {
    enlistment.has_job = false;
    enlistment.leave_if_idle();
  }
  JobScope(const JobScope&) = delete;
  JobScope& operator=(const JobScope&) = delete;
};

void run_job(int threads, int tiles, int team_size, Task task) {
  const pool::Role role = pool::own_role();
  if (role.inner_team != nullptr) return role.inner_team->run(threads, tiles, team_size, task);
  if (role.is_alone || !enlistment.enter()) {
    for (int tile = 0; tile < tiles; ++tile) task(tile, 0);
    return;
  }
  const JobScope job;
  enlistment.roster->team_of(enlistment.caller, threads).run(threads, tiles, team_size, task);
}

}  // namespace

void run_tiles(int threads, int tiles, Task task) {
  if (tiles <= kMostTiles) return run_job(std::min(threads, tiles), tiles, 1, task);
  const auto several = [&](int group, int seat) {
    const Range range = share_of(tiles, group, kMostTiles);
    for (auto tile = static_cast<int>(range.begin); tile < range.end; ++tile) task(tile, seat);
  };
  run_job(threads, kMostTiles, 1, Task::of(several));
}

void run_teams(int teams, int size, Task task) { run_job(teams * size, teams, size, task); }

int pool_cores() { return Roster::get().cores(); }

void keep_threads_apart() { pool::Placement::own().settle(); }

PoolShare::PoolShare() {
  if (++enlistment.shares == 1 && enlistment.is_in()) pool::Placement::own().allow_moves();
}

PoolShare::~PoolShare() {
  if (--enlistment.shares > 0 || !enlistment.is_in()) return;
  pool::Placement::own().forbid_moves();
  enlistment.leave_if_idle();
}

PretendCores::PretendCores(int cores) : outer_(Roster::get().pretend_cores(cores)) {}
PretendCores::~PretendCores() { Roster::get().pretend_cores(outer_); }

FlushDenormals::FlushDenormals() : saved_(flush_denormals()) {}
FlushDenormals::~FlushDenormals() { restore_float_mode(saved_); }

}  // namespace steppe::runtime
