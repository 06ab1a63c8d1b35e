#include "memory.h"

#include <sys/mman.h>

#include <algorithm>
#include <cstring>

#include "settings.h"

namespace emulator {

Arena arena;

namespace {

constexpr std::size_t kGranule = Arena::kGranule;
constexpr std::size_t kGranules = std::size_t{1} << 22;

std::size_t device_bytes = 0;

void* map(void* at, std::size_t bytes, int protection) {
  const int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | (at != nullptr ? MAP_FIXED : 0);
  void* const memory = mmap(at, bytes, protection, flags, -1, 0);
  return memory == MAP_FAILED ? nullptr : memory;
}

std::size_t granules_for(std::size_t bytes) { return (bytes + kGranule - 1) / kGranule + 2; }
std::size_t history_bytes(std::size_t bytes) { return (bytes + 4) * sizeof(History); }

void set_owner(const Buffer& buffer, Buffer* owner) {
  std::fill_n(arena.owners + (buffer.first - arena.first) / kGranule - 1,
              granules_for(buffer.capacity), owner);
}

}  // namespace

Buffer* allocate(Space space, std::size_t bytes) {
  constexpr int kOpen = PROT_READ | PROT_WRITE;
  if (arena.first == nullptr) {
    arena.owners = static_cast<Buffer**>(map(nullptr, kGranules * sizeof(void*), kOpen));
    arena.first = static_cast<char*>(map(nullptr, kGranules * kGranule, PROT_NONE));
  }
  if (arena.first == nullptr || (space == Space::Device && bytes > free_bytes()) ||
      arena.taken + granules_for(bytes) > kGranules) {
    return nullptr;
  }
  char* const first = arena.first + (arena.taken + 1) * kGranule;
  if (map(first, bytes, kOpen) == nullptr) return nullptr;
  auto* const buffer = new Buffer{space, first, bytes, bytes, nullptr};
  arena.taken += granules_for(bytes);
  set_owner(*buffer, buffer);
  if (space == Space::Device) device_bytes += bytes;
  if (!settings().runs_kernels) return buffer;
  buffer->histories = static_cast<History*>(map(nullptr, history_bytes(bytes), kOpen));
  if (buffer->histories == nullptr) {
    release(buffer);
    return nullptr;
  }
  if (space == Space::Device) std::memset(first, kPoison, bytes);
  return buffer;
}

void release(Buffer* buffer) {
  if (buffer->space == Space::Device) device_bytes -= buffer->capacity;
  if (buffer->histories != nullptr) munmap(buffer->histories, history_bytes(buffer->capacity));
  map(buffer->first, buffer->capacity, PROT_NONE);
  set_owner(*buffer, nullptr);
  delete buffer;
}

std::size_t free_bytes() { return settings().memory_bytes - device_bytes; }

bool lies_in(Space space, const void* first, std::size_t bytes) {
  const Buffer* const buffer = buffer_near(first);
  return buffer != nullptr && buffer->space == space && buffer->holds(first, bytes);
}

}  // namespace emulator
