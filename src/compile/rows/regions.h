// Sorts a sharding's members into regions, each of which runs block by block with no barrier.
#pragma once

#include <cstdint>
#include <vector>

#include "compile/passes.h"
#include "compile/rows/sharding.h"
#include "compile/teams.h"

namespace steppe::compile {

struct Region {
  // In order.
  Tensors members;
  // The members' results that are needed outside, each with its cut.
  std::vector<ShardedValue> exports;
  // Set by the cost model.
  std::int64_t blocks = 0;
  Teams teams;
  double cycles_saved = 0;
};

// A region ends wherever a node needs all rows of a value. Regions come in the order they run in.
std::vector<Region> find_regions(Sharding& sharding);

// Chooses the blocks and the teams, and estimates the gain over running the members one at a time.
void estimate(Region& region, const Sharding& sharding, const Machine& machine);

// Whether the member's operands and results that are not cut, which every thread would go
// through, outweigh those that are.
bool is_mostly_replicated(const Tensor& node, const Member& member, const Machine& machine);

// For an op that changes a part of its first operand, the operand that goes there.
std::optional<std::size_t> part_of_update(const Tensor& node);

// The time that a node takes on one core, roughly.
double cycles_of(const Tensor& node);

// The graph with each region replaced by a RowBlocks.
graph::Graph wrap_regions(const Sharding& sharding, const std::vector<Region>& regions);

}  // namespace steppe::compile
