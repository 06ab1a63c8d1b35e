// Instruction sets whose kernels tell when they have been called.
#pragma once

#include <atomic>
#include <deque>
#include <string>

namespace steppe::testing {

struct WatchedKernel {
  std::string isa;
  std::string name;
  std::atomic<bool> was_called = false;
};

// All kernels that programs can call, for each instruction set that this machine has.
std::deque<WatchedKernel>& watched_kernels();

// Like config::set_isa, for the one at this position in config::available_isas().
void use_watched_isa(std::size_t position);

}  // namespace steppe::testing
