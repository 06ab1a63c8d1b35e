// Lets nodes share equal attributes. Attributes take twice the memory of the rest of a node, and
// most are equal to those of a recent node, so a small direct-mapped cache finds them.
#pragma once

#include <array>
#include <atomic>
#include <memory>
#include <utility>

#include "graph/attribute_fields.h"

namespace steppe::graph {

class AttributePool {
 public:
  std::shared_ptr<const Attributes> share(Attributes&& attributes) {
    // The pool must not keep a graph or a host's function alive.
    if (!attributes.bodies.empty() || attributes.backward ||
        busy_.test_and_set(std::memory_order_acquire))
      return std::make_shared<Attributes>(std::move(attributes));
    const struct Release {
      std::atomic_flag& flag;
      ~Release() { flag.clear(std::memory_order_release); }
    } release{busy_};
    std::shared_ptr<const Attributes>& recent = recent_[slot_of(attributes)];
    if (!recent || fields_of(*recent) != fields_of(std::as_const(attributes)))
      recent = std::make_shared<Attributes>(std::move(attributes));
    return recent;
  }

 private:
  static constexpr int kSlotBits = 9;

  // Hashes only the fields that usually tell attributes apart.
  static std::size_t slot_of(const Attributes& a) {
    std::uint64_t hash = a.bits;
    const auto mix = [&](auto word) {
      hash = (hash ^ hash >> 29) * 0x9E3779B97F4A7C15 + static_cast<std::uint64_t>(word);
    };
    for (const Shape* words : {&a.shape, &a.start}) {
      mix(words->size());
      for (const std::int64_t word : *words) mix(word);
    }
    for (const int axis : a.axes) mix(axis + 1);
    mix(a.index);
    mix(a.axis + 16 * a.batch + 256 * static_cast<int>(a.dtype) + 8192 * static_cast<int>(a.fold));
    mix(0);
    return hash >> (64 - kSlotBits);
  }

  // A thread that finds the flag set skips the pool. So nothing ever waits, not even in a forked
  // child.
  std::atomic_flag busy_;
  std::array<std::shared_ptr<const Attributes>, 1 << kSlotBits> recent_;
};

}  // namespace steppe::graph
