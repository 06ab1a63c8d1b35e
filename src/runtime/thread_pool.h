// The one thread pool. A *job* is one parallel loop, and its iterations are *tiles*. The plan fixes
// the tiles, and threads claim them as they come free, so which thread runs a tile varies. No
// result may depend on that.
//
// The threads of a job form a *team*, whose *leader* is the caller. A *seat* is a thread's index in
// its team, like OpenMP's thread number, and serves to pick per-thread scratch memory.
//
// The parts are in pool/: worker_pool.h owns the threads, team.h runs jobs, tile_queue.h hands out
// tiles, waiting.h spins and sleeps, and placement.h moves threads between cores.
#pragma once

#include <algorithm>
#include <cstdint>
#include <utility>

namespace steppe::runtime {

// The most that the 12 bits of pool::Job can count. A job with more tiles claims several at a time.
inline constexpr int kMostTiles = 4095;

// A reference to a function of a tile and a seat. It does not own the function.
struct Task {
  void (*call)(const void* context, int tile, int seat);
  const void* context;

  template <class Fn>
  static Task of(const Fn& fn) {
    return {
        [](const void* given, int tile, int seat) { (*static_cast<const Fn*>(given))(tile, seat); },
        &fn};
  }
  void operator()(int tile, int seat) const { call(context, tile, seat); }
};

void run_tiles(int threads, int tiles, Task task);
void run_teams(int teams, int size, Task task);

// Calls fn(tile, seat) for each tile, on at most `threads` threads, and returns when all are done.
// Seats are below `threads`, and calls that run at the same time have different seats. A seat
// starts on the same range of tiles each time, and the calling thread runs tile 0.
//
// Tiles must not wait for each other, because one thread may run them all, as it does in a job
// nested within a tile. The exception of the lowest failing tile is rethrown.
template <class Fn>
void for_tiles(int threads, int tiles, const Fn& fn) {
  if (threads > 1 && tiles > 1) return run_tiles(threads, tiles, Task::of(fn));
  for (int tile = 0; tile < tiles; ++tile) fn(tile, 0);
}

// Calls fn(part), with one tile for each thread.
template <class Fn>
void parallel(int parts, const Fn& fn) {
  for_tiles(parts, parts, [&](int part, int) { fn(part); });
}

// Calls fn(team) for each of `teams` parts. Each part leads an inner team of `size` threads, its
// own included, and that team runs the jobs that the part starts.
template <class Fn>
void parallel_in_teams(int teams, int size, const Fn& fn) {
  if (teams == 1) return fn(0);
  const auto lead = [&](int team, int) { fn(team); };
  run_teams(teams, size, Task::of(lead));
}

// How many threads run at once at most: the cores that the process's affinity allows.
int pool_cores();

// Long tiles should call it every 100 us or so. It moves a worker away if it shares a core with
// another of the pool's threads.
void keep_threads_apart();

// While it lives, this thread keeps its share of the workers from one job to the next. All calling
// threads have equal shares. The pool may meanwhile change this thread's affinity for a moment, so
// it should start no threads, which would inherit that.
class PoolShare {
 public:
  PoolShare();
  ~PoolShare();
  PoolShare(const PoolShare&) = delete;
  PoolShare& operator=(const PoolShare&) = delete;
};

// For tests: while one lives, the pool runs up to so many threads, whatever the cores.
class PretendCores {
 public:
  explicit PretendCores(int cores);
  ~PretendCores();
  PretendCores(const PretendCores&) = delete;
  PretendCores& operator=(const PretendCores&) = delete;

 private:
  int outer_;
};

struct Range {
  std::int64_t begin;
  std::int64_t end;

  std::int64_t size() const { return end - begin; }
};

// Part `part` of `parts` near-equal pieces of [0, count), cut at multiples of `grain`.
inline Range share_of(std::int64_t count, std::int64_t part, std::int64_t parts,
                      std::int64_t grain = 1) {
  if (parts == 1) return {0, count};
  const std::int64_t grains = (count + grain - 1) / grain;
  return {std::min(count, grains * part / parts * grain),
          std::min(count, grains * (part + 1) / parts * grain)};
}

// Flushes denormals to zero on this thread while it lives. Tiles run in the mode of their caller.
class FlushDenormals {
 public:
  FlushDenormals();
  ~FlushDenormals();
  FlushDenormals(const FlushDenormals&) = delete;
  FlushDenormals& operator=(const FlushDenormals&) = delete;

 private:
  std::uint64_t saved_;
};

}  // namespace steppe::runtime
