// The emulated card, as the environment describes it. docs/testing.md lists the variables.
#pragma once

#include <cstdint>
#include <string>

namespace emulator {

struct Settings {
  int cards = 1;
  int architecture = 0;
  int multiprocessors = 0;
  // The most that one block may ask for.
  std::int64_t shared_bytes = 0;
  std::int64_t memory_bytes = 0;
  // If false, launches and products are only checked, and memory is left untouched.
  bool runs_kernels = true;
  std::uint64_t seed = 0;
};

const Settings& settings();
// Empty if it is not set.
std::string environment(const char* name);

// The next seeded random number. These decide all that a GPU leaves to chance.
std::uint32_t chance();

}  // namespace emulator
