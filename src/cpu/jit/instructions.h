// The instructions that more than one writer uses.
#pragma once

#include "cpu/jit/assembler.h"

namespace steppe::cpu::jit {

// kAdd is for float32, and takes the prefix 1 for float64.
inline constexpr Vex kLoad{0, 1, 0x10}, kStore{0, 1, 0x11}, kXor{0, 1, 0x57}, kAdd{0, 1, 0x58},
    kShuffle{0, 1, 0xC6}, kUpperHalf{1, 3, 0x39};
// By the logarithm of their bytes. The first four loads repeat what they read.
inline constexpr Vex kLoads[] = {{1, 2, 0x78}, {1, 2, 0x79}, {1, 2, 0x58}, {1, 2, 0x59},
                                 kLoad,        kLoad,        kLoad};
inline constexpr Vex kStores[] = {{1, 3, 0x14}, {1, 3, 0x15}, {1, 1, 0x7E}, {1, 1, 0xD6},
                                  kStore,       kStore,       kStore};

}  // namespace steppe::cpu::jit
