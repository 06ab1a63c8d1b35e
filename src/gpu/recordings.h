// What the driver has recorded of a program's runs, by their buffers. A loop uses a few sets in
// turn. Using them needs a Card::Turn, but destroying them does not.
#pragma once

#include <algorithm>
#include <list>
#include <memory>
#include <unordered_map>

#include "gpu/card.h"

namespace steppe::gpu {

struct Recording {
  Recording(Card& card, std::span<const Address> slots)
      : card(card), slots(slots.begin(), slots.end()) {}
  ~Recording() {
    for (const auto& [step, handle] : stretches) {
      if (handle != 0) card.forget_later(handle);
    }
  }
  Recording(const Recording&) = delete;
  Recording& operator=(const Recording&) = delete;

  Card& card;
  std::vector<Address> slots;
  // By the number of the first step, each stretch of steps that has run on them. It has no handle
  // until it runs again, as most never do.
  std::unordered_map<int, Handle> stretches;
};

class Recordings {
 public:
  std::shared_ptr<Recording> find(Card& card, std::span<const Address> slots) {
    const auto found = std::ranges::find_if(
        entries_, [&](const auto& entry) { return std::ranges::equal(entry->slots, slots); });
    if (found != entries_.end()) {
      entries_.splice(entries_.begin(), entries_, found);
    } else {
      if (entries_.size() == kMost) entries_.pop_back();
      entries_.push_front(std::make_shared<Recording>(card, slots));
    }
    return entries_.front();
  }

 private:
  static constexpr std::size_t kMost = 80;
  // Most recently used first.
  std::list<std::shared_ptr<Recording>> entries_;
};

}  // namespace steppe::gpu
