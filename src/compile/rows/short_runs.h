// What kernels lose when blocks shard an axis other than the outermost: their runs of adjacent
// elements get short, and every block has to start each run again.
#pragma once

#include <vector>

#include "compile/rows/sharding.h"

namespace steppe::compile {

class ShortRuns {
 public:
  explicit ShortRuns(std::int64_t rows) : rows_(static_cast<double>(rows)) {}

  void add_kernel(const Tensor& node, const graph::Split& split, double repeats);
  // Adds a value in C order outside the blocks, of which each block reads or writes its part along
  // `axis`.
  void add_strided(const TensorSpec& spec, int axis, double bytes_per_cycle);

  // The time that all blocks together lose, compared with the same kernels on whole values.
  double cycles(std::int64_t blocks) const;
  // The further time lost where runs do not fill a chain's tile, so that its loops start more
  // often.
  double cycles_of_small_tiles(std::int64_t blocks) const;

 private:
  // A product whose columns are sharded.
  struct Product {
    double cycles;
    double columns_per_row;
  };

  // All the runs of one kernel or value. `cycles_to_start` is for starting each of them once.
  struct Runs {
    double cycles_to_start;
    double elements_per_row;
  };

  void add_runs(const Shape& shape, int axis, double cycles_each);
  // Every block after the first starts each run again. That costs less the longer the run is, and
  // nothing from `full_run` elements on.
  double cycles_of_restarts(std::int64_t blocks, double full_run) const;

  double rows_;
  std::vector<Runs> runs_;
  std::vector<Product> products_;
};

}  // namespace steppe::compile
