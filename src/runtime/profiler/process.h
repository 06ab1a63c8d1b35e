// What the operating system says about this process and its machine. Unknown values are 0.
#pragma once

#include <sys/types.h>

#include <cstdint>

namespace steppe::runtime::profiler {

std::int64_t resident_bytes();
std::int64_t highest_resident_bytes();

// Totals, of which only differences mean anything.
struct CpuSeconds {
  // The time in which the CPUs that the process may use ran any process.
  double busy = 0;
  // The process's time, with that of its finished children.
  double own = 0;
  // The part of the process's own time that it spent in the kernel.
  double system = 0;
  // The time in which the thread was ready to run, but had no CPU.
  double waited = 0;
};
CpuSeconds cpu_seconds(pid_t thread);

}  // namespace steppe::runtime::profiler
