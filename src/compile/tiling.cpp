#include "compile/tiling.h"

#include <algorithm>

#include "system/machine.h"

namespace steppe::compile {
namespace {

// Threads divide the depth only if it is this many times the result's shorter side for each further
// thread, and leaves each thread at least kLeastSharedDepth. Otherwise adding up their partial
// results costs too much.
constexpr std::int64_t kDepthToShare = 8;
constexpr std::int64_t kLeastSharedDepth = 32;
// A thread with this many rows hardly notices packing the right operand.
constexpr std::int64_t kRowsToRepayPacking = 48;
// With fewer rows, a kernel has too few independent accumulators to hide the latency of a
// multiply-add.
constexpr std::int64_t kRowsInRegisters = 4;

std::int64_t largest_part(std::int64_t count, int parts) { return (count + parts - 1) / parts; }

int largest_prime_factor(int number) {
  for (int factor = 2; factor * factor <= number;) {
    if (number % factor == 0) {
      number /= factor;
    } else {
      ++factor;
    }
  }
  return number;
}

// Divides a cell into `parts`, unless it is too small. The largest of its three matrices is
// divided, along its outer axis if possible, as other kernels would divide it. Each part of a
// weight so stays in one core's cache from the forward pass to the optimizer, and from one step of
// a loop to the next.
void cut_cell(ProductShape& cell, int parts, Grid& grid) {
  const auto shares_evenly = [&](std::int64_t count) {
    return count % parts == 0 || count >= std::int64_t{8} * parts;
  };
  const auto cut = [&](std::int64_t& length, int& cuts) {
    length = largest_part(length, parts);
    cuts *= parts;
  };
  const std::int64_t rows = cell.rows, vectors = cell.vectors();
  if (shares_evenly(cell.count)) return cut(cell.count, grid.batch);

  const bool lies_by_depth = cell.columns > rows ? cell.b_lies_by_depth : cell.a_lies_by_depth;
  const std::int64_t deep = std::max(kDepthToShare * (parts - 1) * std::min(rows, cell.columns),
                                     kLeastSharedDepth * parts);
  if (lies_by_depth && cell.depth >= deep) return cut(cell.depth, grid.depth);

  const bool is_tall =
      !cell.packs_ahead && rows > 2 * cell.depth && rows >= kRowsToRepayPacking * parts;
  const bool is_flat = rows < kRowsInRegisters * parts;
  const bool keeps_panels =
      vectors >= cell.panel_vectors * parts || rows < 2 * kRowsInRegisters * parts;
  const bool is_wide = cell.columns >= rows && shares_evenly(vectors) && keeps_panels;
  if (!is_tall && (is_flat || is_wide) && vectors >= parts) {
    cell.columns = largest_part(vectors, parts) * cell.lanes;
    grid.columns *= parts;
  } else if (is_flat && cell.count >= parts) {
    cut(cell.count, grid.batch);
  } else if (rows >= parts) {
    cut(cell.rows, grid.rows);
  }
}

// Divides a cell into at most `wanted` tiles, along an axis where no operand has to be packed or
// fetched much more often as a result.
Grid tiles_of_cell(const ProductShape& cell, int wanted) {
  // A kernel takes this many columns at a time anyway, and needs this many rows to hide packing the
  // right operand once more.
  constexpr std::int64_t kColumnsAtOnce = 256, kRowsToHidePacking = 384;
  const auto up_to = [&](std::int64_t most) {
    return static_cast<int>(std::clamp<std::int64_t>(most, 1, wanted));
  };
  const int batch = up_to(cell.count);
  const int rows =
      up_to(cell.rows / (cell.packs_ahead ? 2 * kRowsToRepayPacking : kRowsToHidePacking));
  const int columns =
      up_to(cell.rows <= kRowsToRepayPacking ? cell.vectors() / (4 * cell.panel_vectors)
                                             : cell.columns / kColumnsAtOnce);
  if (batch >= std::max(rows, columns)) return {.batch = batch};
  return columns >= rows ? Grid{.columns = columns} : Grid{.rows = rows};
}

}  // namespace

int threads_for(double cycles, int threads) {
  return static_cast<int>(
      std::clamp<double>(cycles / system::machine().least_cycles_a_thread(), 1, threads));
}

double cycles_when_shared(double cycles, int threads) {
  const int used = threads_for(cycles, threads);
  return cycles / used + system::machine().barrier_cycles(used);
}

int tiles_a_thread(double cycles, int threads) {
  // A tile this long reads more than a core's own cache keeps, so it loses little by moving.
  const double least = 25 * system::machine().least_cycles_a_thread();
  constexpr double kMostTiles = 8;
  if (threads == 1) return 1;
  return static_cast<int>(std::clamp(cycles / threads / least, 1.0, kMostTiles));
}

bool spare_strands_pay(double cycles, int threads, double bytes) {
  constexpr double kMostBytes = 8 << 20;
  // This comes to 40, and follows what it costs a described machine's threads to work together. A
  // dense network with 50 cycles of work for each byte of its sums was timed, and lost nothing by
  // its spare copy.
  const double least_cycles_a_byte = system::machine().least_cycles_a_thread() / 100;
  return tiles_a_thread(cycles, threads) > 1 && bytes <= kMostBytes &&
         cycles >= least_cycles_a_byte * bytes;
}

double ProductShape::cycles() const {
  // With very few rows, reading the right operand takes longer than multiplying by it.
  const system::Rates& rates = system::rates();
  return static_cast<double>(count * depth) * static_cast<double>(vectors() * lanes) *
         std::max(2 * static_cast<double>(rows) / rates.flops, sizeof(float) / rates.second_bytes);
}

ProductTiling tile_product(const ProductShape& shape, int threads) {
  // A large prime could cut only one axis, into slivers.
  constexpr int kLargestFactor = 7;
  while (largest_prime_factor(threads) > kLargestFactor) --threads;
  ProductShape cell = shape;
  Grid grid;
  while (threads > 1) {
    const int parts = largest_prime_factor(threads);
    cut_cell(cell, parts, grid);
    threads /= parts;
  }
  // A product's tile starts with nothing fetched ahead, so it has to be longer than others.
  constexpr double kLonger = 3;
  return {grid, tiles_of_cell(cell, tiles_a_thread(shape.cycles() / kLonger, grid.size()))};
}

}  // namespace steppe::compile
