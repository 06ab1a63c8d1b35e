// A GPU's caching allocator. Returned buffers are reused, so a steady loop allocates nothing.
#pragma once

#include <unistd.h>

#include <map>
#include <mutex>
#include <utility>

#include "gpu/driver.h"

namespace steppe::gpu {

class BufferPool {
 public:
  struct Block {
    Handle handle = 0;
    std::int64_t bytes = 0;
    // The number of the last run that used this block.
    std::int64_t last_run = -1;
  };

  // Owns a block, and returns it to the pool when destroyed, which may happen on any thread.
  class Lease {
   public:
    Lease() = default;
    Lease(BufferPool& pool, Block block) : block(block), pool_(&pool) {}
    Lease(Lease&& other) noexcept
        : block(other.block), pool_(std::exchange(other.pool_, nullptr)) {}
    Lease& operator=(Lease other) noexcept {
      std::swap(block, other.block);
      std::swap(pool_, other.pool_);
      return *this;
    }
    ~Lease();

    Address address() const { return {block.handle}; }

    Block block;

   private:
    BufferPool* pool_ = nullptr;
  };

  // When the GPU is full, the pool calls `make_room(bytes)` until it returns false. The callback
  // should end leases of at least that many bytes, if it can.
  BufferPool(Driver& driver, std::function<bool(std::int64_t)> make_room)
      : driver_(driver), make_room_(std::move(make_room)) {}

  // `take` and `capacity` use the driver, so the caller must hold a DeviceContext::Lock. `take`
  // throws MemoryError.
  Lease take(std::int64_t bytes);
  // The most bytes that the pool could hold now, given what other processes and libraries have
  // allocated.
  std::int64_t capacity();

 private:
  // Both return a handle of 0 if the GPU is full.
  Block find_or_allocate(std::int64_t bytes);
  Handle allocate(std::int64_t bytes);
  void release_spares();

  Driver& driver_;
  std::function<bool(std::int64_t)> make_room_;
  const int process_ = getpid();
  std::mutex mutex_;
  std::map<std::int64_t, std::vector<Block>> spares_;
  std::int64_t spare_bytes_ = 0;
  // Includes the spare blocks.
  std::int64_t held_bytes_ = 0;
};

}  // namespace steppe::gpu
