// How a loop's kernel is distributed over a GPU.
//
// A team of groups takes some rows through all steps, and then takes the next rows. Its groups,
// called members, divide each stage's units, and each holds the weights of its own units. A team of
// one group needs only that group's barrier. A larger team exchanges its arrays through global
// memory.
#pragma once

#include "gpu/loops/stages.h"

namespace steppe::gpu {

// Vectors are read four elements at a time, which is called a quad.
inline constexpr int kQuad = 4;
inline constexpr int kSchedulers = 4;
// A tensor core multiplies a square of 16 x 16 weights by 8 rows.
inline constexpr int kSquare = 16, kRowsOfASquare = 8;

inline int registers_of(DType dtype) { return size_of(dtype) == 8 ? 2 : 1; }

// A ProductSet's weights are cut into tiles, each of which one worker multiplies at once. A worker
// is a thread, whose tile is a quad of one column, or with tensor cores a warp, whose tile is a
// square. Either way, a tile takes four registers in each thread.
struct ProductSetTiling {
  bool uses_tensor_cores = false;
  // A worker holds `across` tiles side by side, in `deep` layers along the depth.
  int across = 1, deep = 1;
  // `lanes` workers cover a member's columns for one vector. `splits` such sets of workers
  // interleave along the depth.
  int lanes = 1, splits = 1;
  int threads = 1;
  // How many of a worker's layers stay in registers, and how many of the next in shared memory. The
  // rest are read from global memory in every step.
  int in_registers = 0, in_shared = 0;
  // Strides of the partial sums in shared memory, by row and by split.
  std::int64_t row_stride = 0, split_stride = 0;

  int worker_threads() const { return uses_tensor_cores ? kWarpThreads : 1; }
  int tile_width() const { return uses_tensor_cores ? kSquare : 1; }
  int tile_depth() const { return uses_tensor_cores ? kSquare : kQuad; }
  // How often a tile is multiplied to serve `rows` rows.
  int passes(int rows) const { return uses_tensor_cores ? ceil_div(rows, kRowsOfASquare) : rows; }
  // The accumulators of one thread.
  int sums(int rows) const { return passes(rows) * across * (uses_tensor_cores ? kQuad : 1); }
  std::int64_t all_sums() const { return threads / worker_threads() / lanes * split_stride; }
};

struct LoopTiling {
  int threads = 0;
  // The rows and groups of one team.
  int rows = 1, members = 1;
  std::int64_t teams = 1;
  // Whether a stage's inputs are loaded a whole step ahead and wait in registers. If not, they are
  // loaded just before the barrier that precedes the stage.
  bool prefetches = false;
  std::vector<ProductSetTiling> product_sets;
  // The estimate for one step of all rows.
  double cycles = 0;

  // `units` is one member's share of a width. `items` is how many pairs of a row and a unit one
  // thread takes.
  std::int64_t units(std::int64_t width) const { return ceil_div(width, members); }
  std::int64_t items(std::int64_t width) const { return ceil_div(rows * units(width), threads); }
  // The distance between the rows of a shared array.
  std::int64_t stride(const Stages& stages, const SharedArray& array) const;
  // An array that the first phase writes may still be being read by the last phase of the previous
  // step, so it is double-buffered. A team of several members has a barrier in between anyway.
  int copies(const SharedArray& array) const {
    return members == 1 && array.first_phase == 0 && array.feeds_stages ? 2 : 1;
  }
};

// Searches by the estimates of cycles.h. Returns nothing if no tiling fits the GPU.
std::optional<LoopTiling> fastest_tiling(const RowBody& body, const Stages& stages,
                                         const Traits& traits);

}  // namespace steppe::gpu
