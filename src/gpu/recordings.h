// A cache of the driver's recordings (CUDA graphs) of one program, keyed by the addresses of a run.
// A training loop cycles through a few sets of addresses. Using the cache needs a
// DeviceContext::Lock, but destroying it does not.
#pragma once

#include <algorithm>
#include <list>
#include <memory>
#include <unordered_map>

#include "gpu/device_context.h"

namespace steppe::gpu {

struct Recording {
  Recording(DeviceContext& context, std::span<const Address> slots)
      : context(context), slots(slots.begin(), slots.end()) {}
  ~Recording() {
    for (const auto& [step, handle] : stretches) {
      if (handle != 0) context.forget_later(handle);
    }
  }
  Recording(const Recording&) = delete;
  Recording& operator=(const Recording&) = delete;

  DeviceContext& context;
  std::vector<Address> slots;
  // The stretches of steps that have run with these addresses, by the number of their first step. A
  // stretch is recorded only when it runs a second time, which most never do. Until then its handle
  // is 0.
  std::unordered_map<int, Handle> stretches;
};

class Recordings {
 public:
  std::shared_ptr<Recording> find(DeviceContext& context, std::span<const Address> slots) {
    const auto found = std::ranges::find_if(
        entries_, [&](const auto& entry) { return std::ranges::equal(entry->slots, slots); });
    if (found != entries_.end()) {
      entries_.splice(entries_.begin(), entries_, found);
    } else {
      if (entries_.size() == kMost) entries_.pop_back();
      entries_.push_front(std::make_shared<Recording>(context, slots));
    }
    return entries_.front();
  }

 private:
  // An estimate of the sets of addresses that a loop cycles through, with a wide margin.
  static constexpr std::size_t kMost = 80;
  // Most recently used first.
  std::list<std::shared_ptr<Recording>> entries_;
};

}  // namespace steppe::gpu
