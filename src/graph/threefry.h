// The hash behind RandomBits.
#pragma once

#include <cstdint>

namespace steppe::graph {

// The first word of Threefry-2x32 with 20 rounds (Salmon et al., "Parallel random numbers: as easy
// as 1, 2, 3", 2011) at (counter, 0). `Word` is uint32_t or a vector of it. Static, because it is
// compiled once for each instruction set.
template <class Word>
static inline Word threefry(Word key0, Word key1, Word counter) {
  constexpr int kRotations[8] = {13, 15, 26, 6, 17, 29, 16, 24};
  const Word keys[3] = {key0, key1, key0 ^ key1 ^ 0x1BD11BDAU};
  Word x = counter + key0;
  Word y = key1;
#pragma GCC unroll 20
  for (std::uint32_t round = 0; round < 20; ++round) {
    const int rotation = kRotations[round % 8];
    x += y;
    y = ((y << rotation) | (y >> (32 - rotation))) ^ x;
    if (round % 4 == 3) {
      const std::uint32_t injection = round / 4 + 1;
      x += keys[injection % 3];
      y += keys[(injection + 1) % 3] + injection;
    }
  }
  return x;
}

}  // namespace steppe::graph
