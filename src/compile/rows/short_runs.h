// What kernels lose when blocks cut an axis other than the outermost: their runs of adjacent
// elements get short, and every block starts all of them again.
#pragma once

#include <vector>

#include "compile/rows/sharding.h"

namespace steppe::compile {

class ShortRuns {
 public:
  explicit ShortRuns(std::int64_t rows) : rows_(static_cast<double>(rows)) {}

  void add_kernel(const Tensor& node, const graph::Split& split, double repeats);
  // A value in C order outside the blocks, of which each reads or writes its part along `axis`.
  void add_strided(const TensorSpec& spec, int axis, double bytes_per_cycle);

  // For all blocks together, beyond what the kernels take on whole values.
  double cycles(std::int64_t blocks) const;
  // What it loses besides where a run does not fill a chain's tile, whose loops start more often.
  double cycles_of_small_tiles(std::int64_t blocks) const;

 private:
  // One whose columns are cut.
  struct Product {
    double cycles;
    double columns_per_row;
  };

  // A kernel's runs, or a value's.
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
