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
  // When the word was last found to be used in parts, which is then followed byte by byte.
  std::uint32_t split = 0;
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

// Addresses are handed out in granules, with an empty one on each side of a buffer.
struct Arena {
  static constexpr std::size_t kGranule = std::size_t{1} << 18;
  char* first = nullptr;
  // For each granule that has been taken.
  Buffer** owners = nullptr;
  std::size_t taken = 0;
};
extern Arena arena __attribute__((visibility("hidden")));

// The buffer in or near which an address lies, or null.
inline Buffer* buffer_near(const void* at) {
  const auto address = [](const void* x) { return reinterpret_cast<std::uintptr_t>(x); };
  const std::size_t granule = (address(at) - address(arena.first)) / Arena::kGranule;
  return granule < arena.taken ? arena.owners[granule] : nullptr;
}
bool lies_in(Space space, const void* first, std::size_t bytes);

}  // namespace emulator
