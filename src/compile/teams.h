// How threads are grouped to run row blocks. A *team* is a group of threads that runs one block at
// a time, and divides each of the block's kernels among its threads.
#pragma once

#include <algorithm>

#include "graph/node.h"

namespace steppe::compile {

// `count` teams run at once. Each has `size` consecutive threads.
struct Teams {
  int count = 1;
  int size = 1;

  int threads() const { return count * size; }
};

// The teams of a RowBlocks, reduced to fit in `threads`. If it names none, there are as many teams
// as can have a block each.
inline Teams teams_of(const graph::Attributes& row_blocks, int threads) {
  const auto at_most = [](int wanted, int most) {
    return wanted > 0 ? std::min(wanted, most) : most;
  };
  const auto busy =
      static_cast<int>(std::clamp<std::int64_t>(row_blocks.blocks.blocks, 1, threads));
  const int count = at_most(row_blocks.blocks.teams, busy);
  return {count, at_most(row_blocks.blocks.team_size, threads / count)};
}

}  // namespace steppe::compile
