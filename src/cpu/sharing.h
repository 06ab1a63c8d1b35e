// How the threads of a scope share one step.
#pragma once

#include <algorithm>
#include <limits>

#include "compile/tiling.h"
#include "cpu/builder.h"
#include "runtime/thread_pool.h"

namespace steppe::cpu {

// A short step has one tile for each thread, so that a thread finds its data in its own cache. A
// long step has several, so that fast threads can relieve slow ones.
struct Sharing {
  int threads = 1;
  int tiles = 1;

  Sharing() = default;
  // For a step that takes `cycles` on one thread, and can be cut into at most `pieces`.
  Sharing(Builder& builder, double cycles, std::int64_t pieces = std::numeric_limits<int>::max())
      : threads(static_cast<int>(std::clamp<std::int64_t>(pieces, 1, builder.parts_for(cycles)))) {
    tiles = threads * static_cast<int>(std::clamp<std::int64_t>(
                          pieces / threads, 1, compile::tiles_a_thread(cycles, threads)));
  }

  // Calls fn(tile, seat). A seat is a number below `threads` that no concurrent call has, for
  // choosing scratch memory.
  template <class Fn>
  void run(const Fn& fn) const {
    runtime::for_tiles(threads, tiles, fn);
  }
  // Calls fn(range, seat) for pieces of [0, count) that are cut at multiples of `grain`.
  template <class Fn>
  void run(std::int64_t count, std::int64_t grain, const Fn& fn) const {
    run([&](int tile, int seat) { fn(runtime::share_of(count, tile, tiles, grain), seat); });
  }
};

}  // namespace steppe::cpu
