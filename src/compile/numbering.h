// Gives equal numbers to equal encodings, counting from 0.
#pragma once

#include <algorithm>
#include <cstddef>
#include <vector>

#include "graph/structure.h"

namespace steppe::compile {

// A hash table with open addressing that stores all encodings in one vector. A pass numbers every
// node, and std::unordered_map would allocate for each.
class Numbering {
 public:
  // A new encoding gets the number `size()`.
  std::size_t operator()(const graph::Encoding& encoding) {
    if (2 * size() >= slots_.size()) grow();
    const std::size_t hash = graph::EncodingHash()(encoding);
    std::size_t slot = hash & (slots_.size() - 1);
    for (; slots_[slot] != kEmpty; slot = (slot + 1) & (slots_.size() - 1)) {
      const Entry& entry = entries_[slots_[slot]];
      if (entry.hash == hash && entry.length == encoding.size() &&
          std::equal(encoding.begin(), encoding.end(), words_.data() + entry.start))
        return slots_[slot];
    }
    entries_.push_back({hash, words_.size(), encoding.size()});
    words_.insert(words_.end(), encoding.begin(), encoding.end());
    return slots_[slot] = static_cast<std::uint32_t>(size() - 1);
  }

  std::size_t size() const { return entries_.size(); }

 private:
  static constexpr std::uint32_t kEmpty = ~std::uint32_t{0};
  struct Entry {
    std::size_t hash, start, length;
  };

  void grow() {
    slots_.assign(std::max<std::size_t>(4 * slots_.size(), 16), kEmpty);
    for (std::uint32_t number = 0; number < size(); ++number) {
      std::size_t slot = entries_[number].hash;
      while (slots_[slot &= slots_.size() - 1] != kEmpty) ++slot;
      slots_[slot] = number;
    }
  }

  std::vector<std::uint32_t> slots_;
  std::vector<Entry> entries_;
  graph::Encoding words_;
};

}  // namespace steppe::compile
