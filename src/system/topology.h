// The cores of a machine and the caches that they share, as Linux reports them.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace steppe::system {

struct Cache {
  std::int64_t bytes = 0;
  // How many cores share it. A core's hardware threads count as one.
  int cores = 1;
};

struct Core {
  // Its hardware threads, by the system's numbers.
  std::vector<int> cpus;
  // Beside the fastest kind of core.
  double speed = 1;
  int node = 0;
};

struct Topology {
  // The fastest first.
  std::vector<Core> cores;
  // Those of the first core, for data. Where the system reports none, these usual sizes stand.
  Cache first{32 << 10};
  Cache second{512 << 10};
  Cache shared{8 << 20, 4};
};

// That of these CPUs. One about which `devices` says nothing counts as a core by itself.
Topology read_topology(const std::vector<int>& cpus, const std::string& devices);
// That of the CPUs that this thread may run on.
Topology own_topology();

}  // namespace steppe::system
