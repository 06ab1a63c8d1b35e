#include "memory.h"

#include <sys/mman.h>

#include <algorithm>
#include <cstring>

#include "settings.h"

namespace emulator {
namespace {

// Addresses are handed out in granules, with an empty one on each side of a buffer.
constexpr std::size_t kGranule = std::size_t{1} << 18;
constexpr std::size_t kGranules = std::size_t{1} << 22;

char* arena = nullptr;
Buffer** owners = nullptr;
std::size_t granules_taken = 0;
std::size_t device_bytes = 0;

void* map(void* at, std::size_t bytes, int protection) {
  const int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | (at != nullptr ? MAP_FIXED : 0);
  void* const memory = mmap(at, bytes, protection, flags, -1, 0);
  return memory == MAP_FAILED ? nullptr : memory;
}

std::size_t granules_for(std::size_t bytes) { return (bytes + kGranule - 1) / kGranule + 2; }
std::size_t history_bytes(std::size_t bytes) { return (bytes + 4) * sizeof(History); }

void set_owner(const Buffer& buffer, Buffer* owner) {
  std::fill_n(owners + (buffer.first - arena) / kGranule - 1, granules_for(buffer.capacity), owner);
}

}  // namespace

Buffer* allocate(Space space, std::size_t bytes) {
  constexpr int kOpen = PROT_READ | PROT_WRITE;
  if (arena == nullptr) {
    owners = static_cast<Buffer**>(map(nullptr, kGranules * sizeof(void*), kOpen));
    arena = static_cast<char*>(map(nullptr, kGranules * kGranule, PROT_NONE));
  }
  if (arena == nullptr || (space == Space::Device && bytes > free_bytes()) ||
      granules_taken + granules_for(bytes) > kGranules) {
    return nullptr;
  }
  char* const first = arena + (granules_taken + 1) * kGranule;
  if (map(first, bytes, kOpen) == nullptr) return nullptr;
  auto* const buffer = new Buffer{space, first, bytes, bytes, nullptr};
  granules_taken += granules_for(bytes);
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

Buffer* buffer_near(const void* at) {
  const std::size_t granule =
      (reinterpret_cast<std::uintptr_t>(at) - reinterpret_cast<std::uintptr_t>(arena)) / kGranule;
  return granule < granules_taken ? owners[granule] : nullptr;
}

bool lies_in(Space space, const void* first, std::size_t bytes) {
  const Buffer* const buffer = buffer_near(first);
  return buffer != nullptr && buffer->space == space && buffer->holds(first, bytes);
}

}  // namespace emulator
