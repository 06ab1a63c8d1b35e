// Vectors that a trajectory's points and subtrees share, so that none is ever copied.
#pragma once

#include <cstdint>
#include <deque>
#include <utility>

#include "graph/storage.h"

namespace steppe::mcmc {

// A pool serves one thread. It allocates only when more vectors are in use than ever before, and
// hands out the vector that was released last, which is likeliest to be in the cache.
class VectorPool {
  struct Slot {
    Slot(VectorPool& pool, std::int64_t bytes) : pool(pool), storage(bytes) {}

    VectorPool& pool;
    graph::Storage storage;
    int holders = 0;
    Slot* next_free = nullptr;
  };

 public:
  // A reference-counted handle, which must not outlive the pool.
  class Vector {
   public:
    Vector() = default;
    explicit Vector(Slot* slot) : slot_(slot) {
      if (slot_ != nullptr) ++slot_->holders;
    }
    Vector(const Vector& other) : Vector(other.slot_) {}
    Vector(Vector&& other) noexcept : slot_(std::exchange(other.slot_, nullptr)) {}
    Vector& operator=(Vector other) noexcept {
      std::swap(slot_, other.slot_);
      return *this;
    }
    ~Vector() {
      if (slot_ == nullptr || --slot_->holders > 0) return;
      slot_->next_free = std::exchange(slot_->pool.first_free_, slot_);
    }

    double* data() const { return reinterpret_cast<double*>(slot_->storage.data()); }

   private:
    Slot* slot_ = nullptr;
  };

  explicit VectorPool(std::int64_t size) : size_(size) {}
  VectorPool(const VectorPool&) = delete;
  VectorPool& operator=(const VectorPool&) = delete;

  // The vector's contents are undefined.
  Vector take() {
    if (first_free_ == nullptr) return Vector(&slots_.emplace_back(*this, size_ * sizeof(double)));
    return Vector(std::exchange(first_free_, first_free_->next_free));
  }

 private:
  std::int64_t size_;
  std::deque<Slot> slots_;
  Slot* first_free_ = nullptr;
};

using Vector = VectorPool::Vector;

}  // namespace steppe::mcmc
