// Memory that a loop's next iteration will need. Products ask for a little of it every few
// multiply-adds, so that it reaches the cache while they compute. Asking for all at once would
// stall.
#pragma once

#include <cstddef>
#include <cstdint>

namespace steppe::cpu {

struct MemoryRows {
  const std::byte* start;
  std::int64_t row_bytes, rows, row_stride;
};

// A position in a list of them, none of which is empty.
struct Lookahead {
  const MemoryRows* current = nullptr;
  const MemoryRows* end = nullptr;
  std::int64_t row = 0;
  // What is left of the row before.
  const std::byte* at = nullptr;
  const std::byte* row_end = nullptr;
};

}  // namespace steppe::cpu
