// Sorts a sharding's members into regions. A *region* is a set of members that can run block by
// block, with no barrier between them.
#pragma once

#include <cstdint>
#include <vector>

#include "compile/passes.h"
#include "compile/rows/sharding.h"
#include "compile/teams.h"

namespace steppe::compile {

struct Region {
  // In the graph's order.
  Tensors members;
  // The members' results that are needed outside the region, with their places.
  std::vector<ShardedValue> exports;
  // Set by the cost model.
  std::int64_t blocks = 0;
  Teams teams;
  double cycles_saved = 0;
};

// A region ends wherever a node needs all rows of a value. Regions come in the order they run in.
std::vector<Region> find_regions(Sharding& sharding);

// Whether a product's or a Scatter's replicated operands and results, which every team would go
// through, outweigh its sharded ones.
bool is_mostly_replicated(const Tensor& node, const Member& member, const Target& target);

// For an op that overwrites or adds to a part of its first operand, the number of the operand that
// holds the new part.
std::optional<std::size_t> part_of_update(const Tensor& node);

// The time that a node takes on one core, roughly.
double cycles_of(const Tensor& node);

// The graph with each region replaced by a RowBlocks.
graph::Graph wrap_regions(const Sharding& sharding, const std::vector<Region>& regions);

}  // namespace steppe::compile
