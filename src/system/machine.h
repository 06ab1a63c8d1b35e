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
  // The float32 elements in a vector.
  int lanes;
  // FLOPs in a float32 product whose operands are in the cache.
  double flops;
  // Results of element-wise ops: in chains of arithmetic alone, and in chains where one op in 16 is
  // a function such as exp.
  double cheap_elements;
  double elements;
  // Bytes read and written, by where they lie: in L1, in L2, in the shared cache, and in memory.
  double first_bytes;
  double second_bytes;
  double shared_bytes;
  double memory_bytes;
  // The same for bytes that pass between cores: another core has written them, or has read what
  // this core now writes.
  double passed_bytes;
  // To and from memory, for all the cores of a NUMA node together.
  double node_bytes;

  // These two are times in cycles: to start a kernel, and for two threads to start one together and
  // meet at its barrier.
  double kernel_start;
  double barrier;

  // `passed_bytes` and `barrier` are for cores on different dies. Plans take those, since threads
  // move, and a virtual machine does not say where its cores are. These are for the simulator.
  double passed_bytes_on_one_die;
  double barrier_on_one_die;

  // For bytes that are somewhere in the core's own caches, and for those somewhere beyond.
  double near_bytes() const { return 2 / (1 / first_bytes + 1 / second_bytes); }
  double far_bytes() const { return 2 / (1 / shared_bytes + 1 / memory_bytes); }
  // Bytes copied within L2. A copy both reads and writes each byte.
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

  // What a plan may count on of the shared cache, for so many threads together.
  std::int64_t shared_cache_bytes(int threads) const;
  // What so many threads together can move to and from memory in a cycle.
  double memory_bytes_a_cycle(int threads) const;
  // The cost of a barrier among so many threads, which is 0 for one thread.
  double barrier_cycles(int threads) const;
  // With less work than this for each, threads lose more to the barrier and to moving data than
  // they gain.
  double least_cycles_a_thread() const;
};

// The machine given to `stand_in`, or else the real one with the instruction set in use. Any thread
// may call it, and the reference stays valid.
const Machine& machine();
inline const Rates& rates() { return machine().rates; }

// Makes plans for a described machine instead of the real one, or with null for the real one again.
// See runtime::PlanOverrides.
void stand_in(const std::optional<Machine>& described);
// Call it when the instruction set has changed.
void describe_machine_anew();

}  // namespace steppe::system
