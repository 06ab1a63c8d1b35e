// How many threads the process may keep busy.
#pragma once

namespace steppe::runtime {

// What the CPU affinity and the cgroup quota allow.
int usable_cpus();

}  // namespace steppe::runtime
