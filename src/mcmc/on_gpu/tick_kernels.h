// The kernels that follow each evaluation of the density, and take every chain to its next
// position.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "gpu/driver.h"

namespace steppe::mcmc {

// Every kernel takes these buffers, and then four words: the numbers of coordinates, of chains, of
// parts of a chain, and of levels. The first three buffers are the density's, and have a row for
// each chain.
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
  // Indexed by row, and then by chain.
  kLog,
  kTickBuffers
};

// How many groups of threads share one chain's coordinates.
std::int64_t parts_of_a_chain(std::int64_t size, std::int64_t chains, const gpu::Traits& traits);

struct TickKernel {
  std::string source;
  gpu::Grid grid;
  // Whether the kernel can be skipped when all metrics are diagonal.
  bool is_for_directions;
};

// The kernels of a tick, in order. Their text is the same for all models of about one size.
std::vector<TickKernel> tick_kernels(std::int64_t size, std::int64_t chains,
                                     const gpu::Traits& traits);

}  // namespace steppe::mcmc
