// How a loop's kernel is laid over a card.
//
// A team of groups takes some rows through all steps, and then the next rows. Its members divide
// each stage's units, and each holds the weights of its own units. A team of one needs nothing but
// its group's barrier. A larger one passes its arrays through global memory.
#pragma once

#include "gpu/loops/stages.h"

namespace steppe::gpu {

// Vectors are read four elements at a time.
inline constexpr int kQuad = 4;
inline constexpr int kSchedulers = 4;
// A tensor core multiplies a square of weights by so many rows.
inline constexpr int kSquare = 16, kRowsOfASquare = 8;

inline int registers_of(DType dtype) { return size_of(dtype) == 8 ? 2 : 1; }

// A bank's weights are cut into tiles, each of which a worker multiplies in one go. A worker is a
// thread, whose tiles are a quad of one column, or with tensor cores a warp, whose tiles are
// squares. Either way each thread has a quad of registers for a tile.
struct BankTiling {
  bool uses_tensor_cores = false;
  // A worker has so many tiles side by side, and in depth.
  int across = 1, deep = 1;
  // The workers that cover a member's columns of one vector, and those that interleave in depth.
  int lanes = 1, splits = 1;
  int threads = 1;
  // Of a worker's `deep` layers of tiles, the first are in registers, and the next in shared
  // memory. The rest it reads from global memory in every step.
  int in_registers = 0, in_shared = 0;
  // Between the partial sums of one row and the next, and of one split and the next.
  std::int64_t row_stride = 0, split_stride = 0;

  int worker_threads() const { return uses_tensor_cores ? kWarpThreads : 1; }
  int tile_width() const { return uses_tensor_cores ? kSquare : 1; }
  int tile_depth() const { return uses_tensor_cores ? kSquare : kQuad; }
  // How often a tile is multiplied to serve so many rows.
  int passes(int rows) const { return uses_tensor_cores ? ceil_div(rows, kRowsOfASquare) : rows; }
  // Of one thread.
  int sums(int rows) const { return passes(rows) * across * (uses_tensor_cores ? kQuad : 1); }
  std::int64_t all_sums() const { return threads / worker_threads() / lanes * split_stride; }
};

struct LoopTiling {
  int threads = 0;
  // Of a team.
  int rows = 1, members = 1;
  std::int64_t teams = 1;
  // Whether a stage's inputs wait in registers for a whole step. If not, they are read just before
  // the last barrier ahead of it.
  bool prefetches = false;
  std::vector<BankTiling> banks;
  // Of one step for all rows.
  double cycles = 0;

  // A member's share of a width, and how many of those units, for all rows, one thread takes.
  std::int64_t units(std::int64_t width) const { return ceil_div(width, members); }
  std::int64_t items(std::int64_t width) const { return ceil_div(rows * units(width), threads); }
  // Between the rows of an array.
  std::int64_t stride(const Stages& stages, const SharedArray& array) const;
  // An array that the first phase writes might still be read by the last phase of the step before.
  // So steps take turns at two copies. A team's members have a barrier of their own in between.
  int copies(const SharedArray& array) const {
    return members == 1 && array.first_phase == 0 && array.feeds_stages ? 2 : 1;
  }
};

// By the estimates of cycles.h. Null if the card has no room for any.
std::optional<LoopTiling> fastest_tiling(const RowBody& body, const Stages& stages,
                                         const Traits& traits);

}  // namespace steppe::gpu
