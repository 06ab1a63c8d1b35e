// What the driver has recorded of a program's runs, by their buffers. A loop uses a few sets in
// turn. All of it needs a Card::Turn.
#pragma once

#include <algorithm>
#include <list>
#include <memory>
#include <unordered_map>

#include "gpu/driver.h"

namespace steppe::gpu {

struct Recording {
  std::vector<Address> slots;
  // By the number of the first step, each stretch of steps that has run on them. It has no handle
  // until it runs again, as most never do.
  std::unordered_map<int, Handle> stretches;
};

class Recordings {
 public:
  // It is kept at least as long as the caller holds it.
  std::shared_ptr<Recording> find(Driver& driver, std::span<const Address> slots) {
    const auto found = std::ranges::find_if(
        entries_, [&](const auto& entry) { return std::ranges::equal(entry->slots, slots); });
    if (found != entries_.end()) {
      entries_.splice(entries_.begin(), entries_, found);
    } else {
      keep_at_most(driver, kMost - 1);
      entries_.push_front(std::make_shared<Recording>(Recording{{slots.begin(), slots.end()}}));
    }
    return entries_.front();
  }

  bool is_empty() const { return entries_.empty(); }

  void keep_at_most(Driver& driver, std::size_t count) {
    for (; entries_.size() > count && entries_.back().use_count() == 1; entries_.pop_back()) {
      for (const auto& [step, handle] : entries_.back()->stretches) {
        if (handle != 0) driver.forget(handle);
      }
    }
  }

 private:
  static constexpr std::size_t kMost = 80;
  // Most recently used first.
  std::list<std::shared_ptr<Recording>> entries_;
};

}  // namespace steppe::gpu
