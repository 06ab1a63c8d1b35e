// The one description of the machine that CPU programs are planned for. Nothing in it is timed at
// run time, so a machine always gets the same plans. Times are in cycles.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "system/topology.h"

namespace steppe::system {

inline constexpr std::int64_t kCacheLine = 64;

// What the kernels of one instruction set do on one core in a cycle.
struct Rates {
  // Of float32, in a vector.
  int lanes;
  // In a float32 product whose operands are in the cache.
  double flops;
  // Results of element-wise ops: of arithmetic alone, and where one op in 16 is a function.
  double cheap_elements;
  double elements;
  // Read and written, by where they lie: in each level of cache, and in memory.
  double first_bytes;
  double second_bytes;
  double shared_bytes;
  double memory_bytes;
  // The same where another core has written them, or has read what this one now writes.
  double passed_bytes;
  // To and from memory, for all the cores of a NUMA node together.
  double node_bytes;

  // These two are cycles: to start a kernel, and for two threads to start one together and meet.
  double kernel_start;
  double barrier;

  // `passed_bytes` and `barrier` are for cores on different dies. Plans take those, since threads
  // move, and a virtual machine does not say where its cores are. These are for the simulator.
  double passed_bytes_on_one_die;
  double barrier_on_one_die;

  // For bytes that are somewhere in the core's own caches, and for those somewhere beyond.
  double near_bytes() const { return 2 / (1 / first_bytes + 1 / second_bytes); }
  double far_bytes() const { return 2 / (1 / shared_bytes + 1 / memory_bytes); }
  // A copy reads and writes each.
  double copied_bytes() const { return second_bytes / 2; }
};

// Throws ValueError for an unknown name.
const Rates& rates_of(std::string_view instruction_set);

struct Machine {
  Topology topology;
  Rates rates;
  // What a plan may count on of the cache that each core has to itself.
  std::int64_t cache_bytes;

  Machine(Topology topology, const Rates& rates);

  // The same of the last cache, for so many threads together.
  std::int64_t shared_cache_bytes(int threads) const;
  // What so many threads together can move to and from memory in a cycle.
  double memory_bytes_a_cycle(int threads) const;
  // 0 for one thread.
  double barrier_cycles(int threads) const;
  // With less work than this for each, threads lose more to meeting and to moving data than they
  // gain.
  double least_cycles_a_thread() const;
};

// The one that stands in, or else this one with the instruction set in use. Any thread may ask, and
// the reference stays good.
const Machine& machine();
inline const Rates& rates() { return machine().rates; }

// See runtime::PlanOverrides.
void stand_in(const std::optional<Machine>& described);
// Call it when the instruction set has changed.
void describe_machine_anew();

}  // namespace steppe::system
