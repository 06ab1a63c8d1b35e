// The memory behind values.
#pragma once

#include <cstddef>
#include <cstdint>

namespace steppe::graph {

// Uninitialised memory, aligned to a cache line. Throws std::bad_alloc.
class Storage {
 public:
  explicit Storage(std::int64_t bytes);
  ~Storage();
  Storage(const Storage&) = delete;
  Storage& operator=(const Storage&) = delete;

  std::byte* data() const { return data_; }
  std::int64_t bytes() const { return bytes_; }

 private:
  std::byte* data_;
  std::int64_t bytes_;
};

// Memory straight from the system, in huge pages where it has them. Throws std::bad_alloc.
std::byte* map_pages(std::int64_t bytes);
void unmap_pages(std::byte* pages, std::int64_t bytes);

}  // namespace steppe::graph
