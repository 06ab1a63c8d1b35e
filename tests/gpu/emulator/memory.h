// The card's memory. Every buffer lies between unmapped gaps, at an address that is never used
// again, and starts out poisoned.
#pragma once

#include <cstddef>
#include <cstdint>

namespace emulator {

// In every byte, it makes a NaN of any float and -1 of any integer.
inline constexpr int kPoison = 0xFF;

// One plain read or write by a kernel.
struct Access {
  std::uint32_t time = 0;
  std::uint32_t thread = 0;
  // The low bits of the instruction's address.
  std::uint32_t code = 0;
};

// What the search for races remembers of a word, or of the part of one that begins at a byte.
struct History {
  Access write;
  Access reads[2];
  bool has_parts = false;
};

enum class Space : std::uint8_t { Device, Pinned, Shared };

struct Buffer {
  Space space;
  char* first;
  std::size_t capacity;
  // Less than the capacity for a block that asked for less shared memory than it might.
  std::size_t bytes;
  History* histories;

  bool holds(const void* at, std::size_t count) const {
    const std::size_t offset = static_cast<const char*>(at) - first;
    return offset <= bytes && count <= bytes - offset;
  }
  // Those of whole words are adjacent, so that the others' pages are seldom touched.
  History& history_at(std::size_t offset) const {
    return histories[offset % 4 * (capacity / 4 + 1) + offset / 4];
  }
};

// Null if the card is full.
Buffer* allocate(Space space, std::size_t bytes);
void release(Buffer* buffer);
std::size_t free_bytes();

// The buffer in or near which an address lies, or null.
Buffer* buffer_near(const void* at);
bool lies_in(Space space, const void* first, std::size_t bytes);

}  // namespace emulator
