#include "system/machine.h"

#include <algorithm>
#include <atomic>
#include <cmath>
#include <set>
#include <utility>

#include "steppe/config.h"

namespace steppe::system {
namespace {

// Bounds on the private cache that plans count on. A smaller L2 is backed by a fast L3, and row
// blocks gain nothing from a larger one.
constexpr std::int64_t kLeastOwnCache = std::int64_t{512} << 10;
constexpr std::int64_t kMostOwnCache = std::int64_t{2} << 20;
// A thread must have this many barriers' worth of work. The small models of the benchmarks took 2%
// longer with twice or five times as much.
constexpr double kBarriersWorthAThread = 8.0 / 7;

// Descriptions are never freed, so that no reader needs a lock. Outside tests a process makes one
// or two.
struct Described {
  Machine machine;
  const Described* earlier;
};
std::atomic<const Described*> newest_described = nullptr;
std::atomic<const Machine*> real_machine = nullptr;
std::atomic<const Machine*> standing_in = nullptr;

const Machine* kept(const Machine& machine) {
  auto* const described = new Described{machine, nullptr};
  described->earlier = newest_described.exchange(described);
  return &described->machine;
}

}  // namespace

Machine::Machine(Topology given, const Rates& rates)
    : topology(std::move(given)),
      rates(rates),
      cache_bytes(std::clamp(topology.second.bytes / topology.second.cores, kLeastOwnCache,
                             kMostOwnCache)) {}

std::int64_t Machine::shared_cache_bytes(int threads) const {
  return topology.shared.bytes / topology.shared.cores * threads;
}

double Machine::memory_bytes_a_cycle(int threads) const {
  std::set<int> nodes;
  for (const Core& core : topology.cores) nodes.insert(core.node);
  const auto count = static_cast<double>(std::max<std::size_t>(nodes.size(), 1));
  return std::min(threads * rates.memory_bytes, count * rates.node_bytes);
}

// Threads meet in a tree, so each doubling adds the same.
double Machine::barrier_cycles(int threads) const {
  return threads > 1 ? rates.barrier * (1 + std::log2(threads / 2.0) / 2) : 0;
}

double Machine::least_cycles_a_thread() const { return kBarriersWorthAThread * rates.barrier; }

const Machine& machine() {
  if (const Machine* described = standing_in) return *described;
  const Machine* real = real_machine;
  if (real == nullptr) real_machine = real = kept({own_topology(), rates_of(config::isa())});
  return *real;
}

void stand_in(const std::optional<Machine>& described) {
  standing_in = described ? kept(*described) : nullptr;
}

void describe_machine_anew() { real_machine = nullptr; }

}  // namespace steppe::system
