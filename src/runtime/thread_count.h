// How many threads the process may keep busy.
#pragma once

#include "system/topology.h"

namespace steppe::runtime {

// STEPPE_THREADS, else OMP_NUM_THREADS, else the usable cores. A core's second hardware thread
// would share its vector units and its caches, so it is left idle.
int default_threads(const system::Topology& topology = system::own_topology());

// For a worker process whose parent had this OMP_NUM_THREADS, or an empty string for none. Plans
// then follow the parent's setting, so that they give the parent's bits, and the worker's own
// setting only limits how many threads run. Call it before anything else.
void plan_for_openmp_setting(const std::string& setting);
int most_running_threads();

// What the CPU affinity and the cgroup quota allow, less what other ranks take of that: in cores,
// and in hardware threads.
int usable_cores(const system::Topology& topology = system::own_topology());
int usable_cpus(const system::Topology& topology = system::own_topology());

// Divides the host's cores among its ranks: a core that k ranks may use counts as 1 / k for each.
// All ranks call it together.
void share_cpus_with_other_ranks();

}  // namespace steppe::runtime
