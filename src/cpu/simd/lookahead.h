// Software prefetching of the memory that a loop's next iteration will need. Products prefetch, or
// "ask for", a little of it every few multiply-adds, so that it reaches the cache while they
// compute. Prefetching all of it at once would stall.
#pragma once

#include <cstddef>
#include <cstdint>

namespace steppe::cpu {

struct MemoryRows {
  const std::byte* start;
  std::int64_t row_bytes, rows, row_stride;
};

// A position in a list of MemoryRows, none of which is empty.
struct Lookahead {
  const MemoryRows* current = nullptr;
  const MemoryRows* end = nullptr;
  std::int64_t row = 0;
  // What is left of the row before.
  const std::byte* at = nullptr;
  const std::byte* row_end = nullptr;
};

}  // namespace steppe::cpu
