// What a region's members compute and move, with and without blocks. Times are in cycles.
#pragma once

#include <map>
#include <tuple>

#include "compile/rows/regions.h"
#include "compile/rows/short_runs.h"

namespace steppe::compile {

inline double bytes_of(const TensorSpec& spec) { return static_cast<double>(spec.bytes()); }

struct Bytes {
  double sharded = 0;
  double replicated = 0;

  void add(const TensorSpec& spec, int place) {
    (place >= 0 ? sharded : replicated) += bytes_of(spec);
  }
};

Bytes bytes_touched(const Tensor& node, const graph::Split& split);

// Sums over a region's members and, step by step, over the bodies of its loops.
class RegionCosts {
 public:
  // One with an operand or a result that is not cut: its weights, or their gradient.
  struct Product {
    double cycles, weight_bytes, sharded_bytes;
    // Of the side that is cut, which for a sum is the depth.
    double length;
    // What is not cut: the right operand, the left one, or the result.
    enum class Whole : std::uint8_t { Right, Left, Sum } whole;
    bool is_in_loop;

    auto fields() const {
      return std::tie(cycles, weight_bytes, sharded_bytes, length, whole, is_in_loop);
    }
    bool operator<(const Product& other) const { return fields() < other.fields(); }
  };
  // What a product waits for: in every block, and beyond that in the first.
  struct Waits {
    double each = 0, first = 0;
  };

  RegionCosts(const Region& region, const Sharding& sharding, const Machine& machine);

  const Machine& machine() const { return machine_; }
  std::int64_t rows() const { return static_cast<std::int64_t>(rows_); }
  // What is lost where a block's values are too large for the cache after all.
  double overflow(std::int64_t blocks) const;
  bool fits(double bytes) const;
  // For bytes that all threads share out, as they go to or come from wherever they fit.
  double transfer(double bytes) const;
  // On this share of the rows, for a team of so many threads.
  Waits waits_of(const Product& product, double share, int team_size) const;

  double work = 0;
  // That of the nodes in loops' bodies that are not cut.
  double work_in_every_block = 0;
  double kernels = 0;
  // How often each runs, the kernels by their cycles. A chain of element-wise ops counts as one.
  std::map<double, double> kernel_counts;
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
  double largest_replicated = 0;
  double most_waiting = 0;
  double product_rows_per_row = 0;
  ShortRuns short_runs;

 private:
  // The region's members, and the values at its border whose costs have been counted already.
  struct Border {
    const RowGraph& graph;
    graph::NodeSet inside, strided, passed;
  };

  double threads() const { return machine_.threads; }
  bool is_near(double weight_bytes) const;
  // For a kernel of which a chain has 1 / `weight`, as the threads share it or not.
  double cycles_unfused(double cycles, double weight) const;

  void add(const Tensor& node, const Member& member, double repeats);
  void add_product(const Tensor& dot, const graph::Split& split, double repeats);
  void add_bodies(const Tensor& node, const Member& member, double repeats);
  // A value from outside that several products read comes from memory once, if a block of it stays
  // in cache between them: the data of a regression, for its value and its gradient.
  void add_rereads(const Region& region, const Sharding& sharding);
  // A chain does store what a product takes from it, and only blocks keep that in cache.
  void add_stored_operands(const Tensor& dot, const Sharding& sharding);
  // A loop packs its weights once, but not a part of them that moves from block to block.
  void add_repacking(const Tensor& dot, const Sharding& sharding);
  // Values that each fit in the cache still leave it if many wait at once, as the residuals of a
  // loop that was written out step by step do.
  void add_waiting_values(const Region& region, const Sharding& sharding);
  // What comes in and goes out may lie in short runs, or have to be copied.
  void add_borders(const Region& region, const Sharding& sharding);
  // Windows that are sharded within each image no longer lie in runs, so a product copies them.
  void add_window_copy(const Tensor& operand, int place);
  // A sharded value from outside, which the member `user` takes as its operand of that number.
  void add_import(const Tensor& user, std::size_t operand, const ShardedValue& value,
                  Border& border);
  void add_export(const ShardedValue& value, Border& border);
  // A value outside the blocks lies in C order, so a block's part of it may be many short runs.
  void add_strided(const ShardedValue& value);
  // Kernels outside the region divide a value among threads by its first axes. If the blocks divide
  // it by another, about half of what one core has in its cache is next needed by another core.
  void add_passing(const ShardedValue& value, Border& border);

  Machine machine_;
  double rows_;
  double heaviest_ = 0;
  // They push each other out of the cache from step to step.
  double weights_in_loops_ = 0;
};

}  // namespace steppe::compile
