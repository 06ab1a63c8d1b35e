// How work is cut: into tiles that fit a cache, and among threads. Passes price their plans by the
// same rules that steps are later built with. Times are in cycles.
#pragma once

#include <cstdint>

namespace steppe::compile {

// What one block, band or tile should make and use, so that its weights stay in the cache beside
// it.
constexpr double tile_bytes(std::int64_t cache_bytes) {
  return static_cast<double>(cache_bytes) / 4;
}

// How many of `threads` are worth sharing a step that takes so long on one.
int threads_for(double cycles, int threads);
// How long the step then takes, with its barrier.
double cycles_when_shared(double cycles, int threads);
// Into how many tiles each of its threads' shares is cut, for faster threads to take some over.
int tiles_a_thread(double cycles, int threads);

// Each team of row blocks has a strand. Spare ones even out the teams' speeds, but take a further
// copy of every sum, and move rows away from the core that has them in its cache.
constexpr int spare_strands(int teams) { return teams == 1 ? 0 : (teams < 8 ? 1 : teams / 4); }
// For blocks that take so long on one thread, and whose spare copies would have so many bytes.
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
  // Whether a part of the depth is a run of memory, in each operand. If neither, it is not shared.
  bool a_lies_by_depth, b_lies_by_depth;

  std::int64_t vectors() const { return (columns + lanes - 1) / lanes; }
  double cycles() const;
};

// Into how many parts each axis of a product is cut.
struct Grid {
  int batch = 1, depth = 1, rows = 1, columns = 1;

  int size() const { return batch * depth * rows * columns; }
};

// Each thread has a cell of `threads`, and each cell is cut into `tiles`.
struct ProductTiling {
  Grid threads, tiles;
};

ProductTiling tile_product(const ProductShape& shape, int threads);

}  // namespace steppe::compile
