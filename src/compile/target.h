// What the passes that weigh costs know of the device that they plan for.
#pragma once

#include <cstdint>

namespace steppe::compile {

inline constexpr int kMaxMemoryPressure = 4;

// See rows/cost_model.h.
class CostModel;
const CostModel& default_cost_model();

struct Target {
  int threads = 1;
  // The size of the cache that each thread has to itself.
  std::int64_t cache_bytes = 0;
  // From 0 to kMaxMemoryPressure: how much time to give up for memory.
  int memory_pressure = 0;
  // How many levels of row blocks enclose the graph.
  int depth = 0;
  // In a loop's body, how many of the last parameters are the same in every step.
  std::int64_t invariants = 0;
  // Row blocks gain no time, as on a GPU. They only keep products' results within half the cache.
  bool only_bounds_memory = false;
  // Never null. It must outlive the passes.
  const CostModel* cost_model = &default_cost_model();
};

}  // namespace steppe::compile
