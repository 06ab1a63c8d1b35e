#include "runtime/thread_pool.h"

#include "runtime/pool/worker_pool.h"
#include "runtime/processor.h"

namespace steppe::runtime {
namespace {

using pool::WorkerPool;

// This thread's registration as a caller. It enters the pool with its first job, and leaves once it
// has neither a job nor a PoolShare.
struct Registration {
  int shares = 0;
  bool has_job = false;
  WorkerPool* workers = nullptr;
  int caller = WorkerPool::kNoCaller;

  bool is_in() const { return caller != WorkerPool::kNoCaller; }
  bool enter() {
    if (is_in()) return true;
    workers = &WorkerPool::get();
    caller = workers->enter();
    if (is_in() && shares > 0) pool::Placement::own().allow_moves();
    return is_in();
  }
  void leave_if_idle() {
    if (shares == 0 && !has_job && is_in())
      workers->leave(std::exchange(caller, WorkerPool::kNoCaller));
  }
};
thread_local Registration registration;

class JobScope {
 public:
  JobScope() { registration.has_job = true; }
  ~JobScope() {
    registration.has_job = false;
    registration.leave_if_idle();
  }
  JobScope(const JobScope&) = delete;
  JobScope& operator=(const JobScope&) = delete;
};

void run_job(int threads, int tiles, int team_size, Task task) {
  const pool::Role role = pool::own_role();
  if (role.inner_team != nullptr) return role.inner_team->run(threads, tiles, team_size, task);
  if (role.is_alone || !registration.enter()) {
    for (int tile = 0; tile < tiles; ++tile) task(tile, 0);
    return;
  }
  const JobScope job;
  registration.workers->team_of(registration.caller, threads).run(threads, tiles, team_size, task);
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

int pool_cores() { return WorkerPool::get().cores(); }

void keep_threads_apart() { pool::Placement::own().note_core(); }

PoolShare::PoolShare() {
  if (++registration.shares == 1 && registration.is_in()) pool::Placement::own().allow_moves();
}

PoolShare::~PoolShare() {
  if (--registration.shares > 0 || !registration.is_in()) return;
  pool::Placement::own().forbid_moves();
  registration.leave_if_idle();
}

PretendCores::PretendCores(int cores) : outer_(WorkerPool::get().pretend_cores(cores)) {}
PretendCores::~PretendCores() { WorkerPool::get().pretend_cores(outer_); }

FlushDenormals::FlushDenormals() : saved_(flush_denormals()) {}
FlushDenormals::~FlushDenormals() { restore_float_mode(saved_); }

}  // namespace steppe::runtime
