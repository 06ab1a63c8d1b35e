// How work is divided: into tiles that fit a cache, and among threads. Passes price their plans by
// the same rules that lowering later builds steps with. Times are in cycles.
#pragma once

#include <cstdint>

namespace steppe::compile {

// The bytes that one block, band or tile should read and write, so that the weights stay in the
// cache beside them.
constexpr double tile_bytes(std::int64_t cache_bytes) {
  return static_cast<double>(cache_bytes) / 4;
}

// How many of `threads` are worth using for a step that takes `cycles` on one thread.
int threads_for(double cycles, int threads);
// How long that step takes on those threads, including its barrier.
double cycles_when_shared(double cycles, int threads);
// How many tiles each thread's part of that step is divided into, so that faster threads can take
// over tiles from slower ones.
int tiles_a_thread(double cycles, int threads);

// A *strand* is a sequence of row blocks with its own copy of every sum over rows. One team runs it
// at a time, so the order of additions does not depend on timing. Each team has one. Spare strands
// let fast teams relieve slow ones, but need further copies of the sums, and move rows away from
// the core that has them in its cache.
constexpr int spare_strands(int teams) { return teams == 1 ? 0 : (teams < 8 ? 1 : teams / 4); }
// `cycles` is the time of all blocks on one thread, and `bytes` the size of the spare strands'
// sums.
bool spare_strands_pay(double cycles, int threads, double bytes);

// A product that adds to a loop's sum reads and writes all of that sum. With less depth than this,
// its operands are collected over several steps and multiplied together.
inline constexpr std::int64_t kDepthToCollect = 96;

// `count` products, each of (rows, depth) by (depth, columns).
struct ProductShape {
  std::int64_t count, rows, depth, columns;
  // Columns in a vector, and vectors in a panel.
  std::int64_t lanes, panel_vectors;
  // Whether the right operand is packed before the step.
  bool packs_ahead;
  // Whether a part of the depth is contiguous in memory, for each operand. Threads divide the depth
  // only if it is so in the larger one.
  bool a_lies_by_depth, b_lies_by_depth;

  std::int64_t vectors() const { return (columns + lanes - 1) / lanes; }
  double cycles() const;
};

// Into how many parts each axis of a product is cut.
struct Grid {
  int batch = 1, depth = 1, rows = 1, columns = 1;

  int size() const { return batch * depth * rows * columns; }
};

// `threads` divides the product into one cell for each thread, and `tiles` divides each cell.
struct ProductTiling {
  Grid threads, tiles;
};

ProductTiling tile_product(const ProductShape& shape, int threads);

}  // namespace steppe::compile
