// Moves words of four bytes in a pattern that is the same for each of many items.
#pragma once

#include <cstdint>

namespace steppe::cpu {

inline constexpr int kMostShuffleLanes = 16;
inline constexpr int kMostShuffleLoads = 4;

// Offsets and strides count words.
struct ShuffleSource {
  const void* data;
  // From one item to the next.
  std::int64_t stride;
};

// Makes up to a vector of adjacent words of each item.
struct ShufflePass {
  struct Load {
    std::int64_t offset;
    int source;
    // How many words it reads, up to a vector.
    int count;
    // For each lane of the result, the word that it takes, or -1.
    std::int8_t lanes[kMostShuffleLanes];
  };

  std::int64_t offset;
  int count;
  int load_count;
  // Whether the lanes that take no word stay as they are. Otherwise they are left unspecified.
  bool keeps;
  // The words are floats, which are added to what is there.
  bool adds;
  Load loads[kMostShuffleLoads];
};

using ShuffleKernel = void (*)(const ShufflePass&, const ShuffleSource* sources, void* out,
                               std::int64_t out_stride, std::int64_t items);

}  // namespace steppe::cpu
