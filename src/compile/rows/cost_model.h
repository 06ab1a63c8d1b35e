// The judgements of cost on which fuse_rows and recompute act.
#pragma once

#include <cstdint>

#include "compile/rows/regions.h"

namespace steppe::compile {

// The passes find what is possible, and ask this what pays. Any answers give a right program, so a
// derived model can steer the passes to other plans.
class CostModel {
 public:
  virtual ~CostModel() = default;

  // Whether nodes that take `cycles` in all are worth trying as seeds, for the time to be saved.
  virtual bool is_worth_seeding(double cycles, const Target& target) const;
  // Chooses the region's blocks and teams, and estimates its gain over running its members one at
  // a time.
  virtual void estimate(Region& region, const Sharding& sharding, const Target& target) const;
  // The most bytes that are alive at once if the nodes run in order. Values inside bodies are not
  // counted.
  virtual std::int64_t peak_bytes(const graph::Graph& graph) const;

  // Whether the node changes so little of its first operand that it had better stay outside blocks,
  // where it can do so in place.
  virtual bool is_small_update(const Tensor& node) const;
  // Whether copying the table that a branch updates would take longer than all of the branch's own
  // work. Row blocks can be interrupted, so a branch that has any cannot update it in place.
  virtual bool writes_little_of_a_table(const graph::Graph& branch) const;

  // Whether values are worth recomputing even where that takes longer than keeping them.
  virtual bool is_short_of_memory(const Target& target) const { return target.memory_pressure > 0; }
};

}  // namespace steppe::compile
