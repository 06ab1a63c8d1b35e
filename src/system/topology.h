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
  // Its speed relative to the fastest kind of core.
  double speed = 1;
  int node = 0;
};

struct Topology {
  // The fastest first.
  std::vector<Core> cores;
  // The data caches of the first core. These typical sizes apply where the system reports none.
  Cache first{32 << 10};
  Cache second{512 << 10};
  Cache shared{8 << 20, 4};
};

// Reads the topology of these CPUs from `devices`, which is /sys/devices outside tests. A CPU that
// is not described there counts as a core by itself.
Topology read_topology(const std::vector<int>& cpus, const std::string& devices);
// The topology of the CPUs that this thread may run on.
Topology own_topology();

}  // namespace steppe::system
