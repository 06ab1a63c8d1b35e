// What the operating system says about this process and its machine. What it does not say is 0.
#pragma once

#include <sys/types.h>

#include <cstdint>

namespace steppe::runtime::profiler {

std::int64_t resident_bytes();
std::int64_t highest_resident_bytes();

// Totals, of which only differences mean anything.
struct CpuSeconds {
  // Of the CPUs that the process may use, whoever had them.
  double busy = 0;
  // With its finished children.
  double own = 0;
  double system = 0;
  // In which the thread was ready, but not running.
  double waited = 0;
};
CpuSeconds cpu_seconds(pid_t thread);

}  // namespace steppe::runtime::profiler
