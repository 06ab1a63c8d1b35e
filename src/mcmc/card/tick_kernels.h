// The kernels that follow each evaluation of the density, and take every chain to its next
// position.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "gpu/driver.h"

namespace steppe::mcmc {

// Every kernel takes these buffers, and then the words: the coordinates, the chains, the parts of a
// chain, and its levels. The first three are the density's, by chains.
enum TickBuffer : std::uint8_t {
  kPositions,
  kLogDensities,
  kGradients,
  kLeg,
  kCourses,
  kMetrics,
  // For each chain: its vectors, its Levels, and kChecks sums for each part and level.
  kVectors,
  kLevels,
  kSums,
  // By rows, and then by chains.
  kLog,
  kTickBuffers
};

// Among how many groups of threads a chain's coordinates are divided.
std::int64_t parts_of_a_chain(std::int64_t size, std::int64_t chains, const gpu::Traits& traits);

struct TickKernel {
  std::string source;
  gpu::Grid grid;
  // Whether it has nothing to do under diagonal metrics.
  bool is_for_directions;
};

// In the order in which they run. Their text is the same for all models of about one size.
std::vector<TickKernel> tick_kernels(std::int64_t size, std::int64_t chains,
                                     const gpu::Traits& traits);

}  // namespace steppe::mcmc
