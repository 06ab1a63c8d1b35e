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

// Totals over a region's members, and over the bodies of its loops once for each step.
class RegionCosts {
 public:
  // A product with a replicated operand or a partial result: weights, or their gradient.
  struct Product {
    double cycles, weight_bytes, sharded_bytes;
    // The length of the side that is sharded. For a weight's gradient, that is the depth.
    double length;
    // Which matrix is not sharded: the right operand, the left one, or the result.
    enum class Whole : std::uint8_t { Right, Left, Sum } whole;
    bool is_in_loop;

    auto fields() const {
      return std::tie(cycles, weight_bytes, sharded_bytes, length, whole, is_in_loop);
    }
    bool operator<(const Product& other) const { return fields() < other.fields(); }
  };
  // The time that a product waits for memory: in every block, and in addition in the first.
  struct Waits {
    double each = 0, first = 0;
  };

  RegionCosts(const Region& region, const Sharding& sharding, const Target& target);

  const Target& target() const { return target_; }
  std::int64_t rows() const { return static_cast<std::int64_t>(rows_); }
  // The time lost where a block's values do not fit in the cache after all.
  double overflow(std::int64_t blocks) const;
  // Whether the bytes fit in half of all threads' caches.
  bool fits(double bytes) const;
  // The time for all threads together to read or write the bytes, in the cache if they fit there.
  double transfer(double bytes) const;
  // The waits of a product on `share` of the rows, run by a team of `team_size` threads.
  Waits waits_of(const Product& product, double share, int team_size) const;

  // The time of all sharded nodes on one core.
  double work = 0;
  // The time of the nodes in loops' bodies that are not sharded, and so run again in every block.
  double work_in_every_block = 0;
  // How many kernels are started. An element-wise op counts as a quarter, since chains fuse them.
  double kernels = 0;
  // How often kernels of each duration run, and how often each product does.
  std::map<double, double> kernel_counts;
  std::map<Product, double> product_counts;
  // The region's time without blocks, on all threads.
  double unfused = 0;
  // The time that blocks add: weights that are packed again, copies instead of updates in place,
  // and the traffic of imports and exports.
  double border_cycles = 0;
  // The bytes that the region's kernels store.
  double inner_bytes = 0;
  // The bytes that are stored for one row in all, and the most of them that are alive at once.
  double bytes_per_row = 0;
  double held_bytes_per_row = 0;
  // The bytes of the sums over rows, and of the operands that loops collect for those sums.
  double sum_bytes = 0;
  double collected_bytes = 0;
  // The bytes of the largest weights that a product takes whole.
  double largest_replicated = 0;
  // The most bytes of the members' results that are alive at once without blocks.
  double most_waiting = 0;
  // How many rows the costliest product has for each row of the sharding, such as pixels an image.
  double product_rows_per_row = 0;
  ShortRuns short_runs;

 private:
  // The region's members, and the values at its border whose costs have been counted already.
  struct Border {
    const RowGraph& graph;
    graph::NodeSet inside, strided, passed;
  };

  double threads() const { return target_.threads; }
  bool is_near(double weight_bytes) const;
  // The time of one op without blocks. `weight` is the share of a kernel that the op is, and so of
  // that kernel's barrier.
  double cycles_unfused(double cycles, double weight) const;

  void add(const Tensor& node, const Member& member, double repeats);
  void add_product(const Tensor& dot, const graph::Split& split, double repeats);
  void add_bodies(const Tensor& node, const Member& member, double repeats);
  // If several products read one value from outside, blocks fetch it from memory only once. An
  // example is the data of a regression, which its value and its gradient both read.
  void add_rereads(const Region& region, const Sharding& sharding);
  // A chain must store the values that a product takes from it, and only blocks keep those in the
  // cache.
  void add_stored_operands(const Tensor& dot, const Sharding& sharding);
  // A loop packs its weights once, before its first step. Weights that are sharded inside the loop
  // are packed again by every block.
  void add_repacking(const Tensor& dot, const Sharding& sharding);
  // Values that each fit in the cache still leave it if many wait at once, as the residuals of a
  // loop that was written out step by step do.
  void add_waiting_values(const Region& region, const Sharding& sharding);
  // Adds the costs of the values that enter and leave the region.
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

  Target target_;
  double rows_;
  double heaviest_ = 0;
  // The bytes of all weights in loops, which push each other out of the cache from step to step.
  double weights_in_loops_ = 0;
};

}  // namespace steppe::compile
