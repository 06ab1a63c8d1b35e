// What a region's members compute and move, with and without blocks. Times are in cycles.
#pragma once

#include "compile/rows/narrowing.h"
#include "compile/rows/regions.h"

namespace steppe::compile {

inline constexpr double kCyclesToSynchronise = 1500;
inline constexpr double kCacheBytesPerCycle = 48;
inline constexpr double kMemoryBytesPerCycle = 12;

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
  Survey(const Machine& machine, std::int64_t rows)
      : narrowing(rows), machine_(machine), rows_(static_cast<double>(rows)) {}

  void add(const Tensor& node, const Member& member, double repeats);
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
  double unfused = 0;
  double inner_traffic = 0;
  double bytes_per_row = 0;
  double reading_per_block = 0;
  double largest_shared = 0;
  double repacking = 0;
  // Of what the members would have updated in place.
  double copying = 0;
  double most_waiting = 0;
  double product_rows_per_row = 0;
  Narrowing narrowing;

 private:
  double threads() const { return machine_.threads; }

  void add_bodies(const Tensor& node, const Member& member, double repeats);
  const Machine& machine_;
  double rows_;
  double heaviest_ = 0;
};

}  // namespace steppe::compile
