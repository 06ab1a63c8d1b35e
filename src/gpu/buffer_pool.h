// A card's memory. Buffers that are given back are used again, so a steady loop allocates none.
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
    // The number of the last run that used it.
    std::int64_t last_run = -1;
  };

  // Gives its block back when it goes, on any thread.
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

  // When the card is full, it calls `make_room` until that gives false. That should end leases of
  // at least so many bytes, if it can.
  BufferPool(Driver& driver, std::function<bool(std::int64_t)> make_room)
      : driver_(driver), make_room_(std::move(make_room)) {}

  // The caller of these two has the driver. Throws MemoryError.
  Lease take(std::int64_t bytes);
  // The most that the pool could hold now, given what other processes and libraries have.
  std::int64_t capacity();

 private:
  // These give a handle of 0 if the card is full.
  Block find_or_allocate(std::int64_t bytes);
  Handle allocate(std::int64_t bytes);
  void release_spares();

  Driver& driver_;
  std::function<bool(std::int64_t)> make_room_;
  const int process_ = getpid();
  std::mutex mutex_;
  std::map<std::int64_t, std::vector<Block>> spares_;
  std::int64_t spare_bytes_ = 0;
  // With the spares.
  std::int64_t held_bytes_ = 0;
};

}  // namespace steppe::gpu
