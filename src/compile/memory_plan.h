// Maps lifetimes to offsets in a workspace.
#pragma once

#include <cstdint>
#include <limits>
#include <vector>

namespace steppe::compile {

// A buffer is in use from step `first` to step `last`, both included.
struct Lifetime {
  std::int64_t bytes = 0;
  std::int64_t first = 0;
  std::int64_t last = 0;
};

struct MemoryPlan {
  // Each is a multiple of a cache line. Buffers that are in use together do not overlap.
  std::vector<std::int64_t> offsets;
  // The bytes in use in each piece. A *piece* is one allocation of a device that limits their size.
  // There is at least one.
  std::vector<std::int64_t> pieces{0};
};

inline constexpr std::int64_t kOnePiece = std::numeric_limits<std::int64_t>::max();

// No buffer crosses a multiple of `piece_bytes`, which is at least the size of each and a multiple
// of a cache line.
MemoryPlan plan_memory(const std::vector<Lifetime>& buffers, std::int64_t piece_bytes = kOnePiece);

// The positions in `buffers` of those that are in use at the step where the most bytes are.
std::vector<std::size_t> alive_when_fullest(const std::vector<Lifetime>& buffers);

}  // namespace steppe::compile
