// How the threads of a scope are grouped to run row blocks.
#pragma once

#include <algorithm>

#include "graph/node.h"

namespace steppe::compile {

// `count` blocks run at once, each on `size` consecutive threads that share out its steps.
struct Teams {
  int count = 1;
  int size = 1;

  int threads() const { return count * size; }
};

// A RowBlocks keeps them in two attributes for which it has no other use.
inline void set_teams(graph::Attributes& row_blocks, Teams teams) {
  row_blocks.batch = teams.count;
  row_blocks.index = teams.size;
}

// Those that were set, as far as `threads` reach. Where none were, as many as can have a block.
inline Teams teams_of(const graph::Attributes& row_blocks, int threads) {
  const auto at_most = [](int wanted, int most) {
    return wanted > 0 ? std::min(wanted, most) : most;
  };
  const auto busy =
      static_cast<int>(std::clamp<std::int64_t>(row_blocks.blocks.blocks, 1, threads));
  const int count = at_most(row_blocks.batch, busy);
  return {count, at_most(row_blocks.index, threads / count)};
}

}  // namespace steppe::compile
