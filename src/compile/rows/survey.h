// What a region's members compute and move, with and without blocks. Times are in cycles.
#pragma once

#include <map>
#include <tuple>

#include "compile/rows/narrowing.h"
#include "compile/rows/regions.h"

namespace steppe::compile {

inline double bytes_of(const TensorSpec& spec) { return static_cast<double>(spec.bytes()); }

struct Bytes {
  double cut = 0;
  double shared = 0;

  void add(const TensorSpec& spec, int place) { (place >= 0 ? cut : shared) += bytes_of(spec); }
};

Bytes bytes_touched(const Tensor& node, const graph::Split& split);

// Sums over a region's members and, step by step, over the bodies of its loops.
class Survey {
 public:
  // Of a node, on all rows.
  struct Kernel {
    double cycles, bytes;

    bool operator<(const Kernel& other) const {
      return std::tie(cycles, bytes) < std::tie(other.cycles, other.bytes);
    }
  };
  // One with an operand or a result that is not cut. It has no `rows` if its depth is cut.
  struct Product {
    double cycles, weight_bytes, rows;

    bool operator<(const Product& other) const {
      return std::tie(cycles, weight_bytes, rows) <
             std::tie(other.cycles, other.weight_bytes, other.rows);
    }
  };

  Survey(const Region& region, const Division& division, const Machine& machine);

  const Machine& machine() const { return machine_; }
  std::int64_t rows() const { return static_cast<std::int64_t>(rows_); }
  // What is lost where a block's values are too large for the cache after all.
  double overflow(std::int64_t blocks) const;
  bool fits(double bytes) const;
  // For bytes that all threads share out, as they go to or come from wherever they fit.
  double transfer(double bytes) const;
  double reading_rate(double weight_bytes) const;

  double work = 0;
  // That of the nodes in loops' bodies that are not cut.
  double work_in_every_block = 0;
  double kernels = 0;
  // How often each runs. A chain of element-wise ops counts as one.
  std::map<Kernel, double> kernel_counts;
  std::map<Product, double> product_counts;
  double unfused = 0;
  // What blocks add: weights that are packed anew, copies in place of updates, and exports.
  double border_cycles = 0;
  // What kernels store for each other.
  double inner_bytes = 0;
  // All that a row makes, and the most of that which exists at once.
  double bytes_per_row = 0;
  double held_bytes_per_row = 0;
  // The sums over rows, and the operands that loops collect for them.
  double sum_bytes = 0;
  double collected_bytes = 0;
  double largest_shared = 0;
  double most_waiting = 0;
  double product_rows_per_row = 0;
  Narrowing narrowing;

 private:
  double threads() const { return machine_.threads; }
  // For a kernel of which a chain has 1 / `weight`, as the threads share it or not.
  double cycles_unfused(double cycles, double weight) const;

  void add(const Tensor& node, const Member& member, double repeats);
  void add_product(const Tensor& dot, const graph::Split& split, double repeats);
  void add_bodies(const Tensor& node, const Member& member, double repeats);
  // A value from outside that several products read comes from memory once, if a block of it stays
  // in cache between them: the data of a regression, for its value and its gradient.
  void add_rereads(const Region& region, const Division& division);
  // A chain does store what a product takes from it, and only blocks keep that in cache.
  void add_stored_operands(const Tensor& dot, const Division& division);
  // A loop packs its weights once, but not a part of them that moves from block to block.
  void add_repacking(const Tensor& dot, const Division& division);
  // Values that each fit in the cache still leave it if many wait at once, as the residuals of a
  // loop that was written out step by step do.
  void add_waiting_values(const Region& region, const Division& division);
  // What comes in and goes out may lie in short runs, or have to be copied.
  void add_borders(const Region& region, const Division& division);

  Machine machine_;
  double rows_;
  double heaviest_ = 0;
};

}  // namespace steppe::compile
