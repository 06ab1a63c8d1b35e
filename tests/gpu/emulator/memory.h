// The card's memory. Every buffer lies between unmapped gaps, at an address that is never used
// again, and starts out poisoned.
#pragma once

#include <cstddef>
#include <cstdint>

namespace emulator {

// A value whose bytes are all kPoison is a NaN in any float dtype, and -1 in any signed integer.
inline constexpr int kPoison = 0xFF;

// One plain read or write by a kernel.
struct Access {
  std::uint32_t time = 0;
  std::uint32_t thread = 0;
  // The low bits of the instruction's address.
  std::uint32_t code = 0;
};

// What the race detector remembers about a word, or about one of its bytes.
struct History {
  Access write;
  Access reads[2];
  // The time at which the word was last accessed in part. It is then tracked byte by byte.
  std::uint32_t split = 0;
};

enum class Space : std::uint8_t { Device, Pinned, Shared };

struct Buffer {
  Space space;
  char* first;
  std::size_t capacity;
  // Less than `capacity` if a block asked for less shared memory than it could have.
  std::size_t bytes;
  History* histories;

  bool holds(const void* at, std::size_t count) const {
    const std::size_t offset = static_cast<const char*>(at) - first;
    return offset <= bytes && count <= bytes - offset;
  }
  // The histories of whole words are adjacent, so that the pages of the other bytes' histories are
  // seldom touched.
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
  // The buffer of each granule that has been taken.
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
