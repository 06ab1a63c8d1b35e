// The encodings of the vector instructions that the code generators share.
#pragma once

#include "cpu/jit/assembler.h"

namespace steppe::cpu::jit {

// kAdd is for float32, and takes the prefix 1 for float64.
inline constexpr Vex kLoad{0, 1, 0x10}, kStore{0, 1, 0x11}, kXor{0, 1, 0x57}, kAdd{0, 1, 0x58},
    kShuffle{0, 1, 0xC6}, kUpperHalf{1, 3, 0x39};
// Indexed by log2 of the bytes that they move. The first four loads broadcast what they read.
inline constexpr Vex kLoads[] = {{1, 2, 0x78}, {1, 2, 0x79}, {1, 2, 0x58}, {1, 2, 0x59},
                                 kLoad,        kLoad,        kLoad};
inline constexpr Vex kStores[] = {{1, 3, 0x14}, {1, 3, 0x15}, {1, 1, 0x7E}, {1, 1, 0xD6},
                                  kStore,       kStore,       kStore};

// The float instructions are for float32, and take the prefix 1 for float64.
inline constexpr Vex kSqrt{0, 1, 0x51}, kAnd{0, 1, 0x54}, kOr{0, 1, 0x56}, kMul{0, 1, 0x59},
    kFromInt{0, 1, 0x5B}, kSub{0, 1, 0x5C}, kMin{0, 1, 0x5D}, kDiv{0, 1, 0x5E}, kMax{0, 1, 0x5F},
    kCompare{0, 1, 0xC2}, kBlend{1, 3, 0x4A};
inline constexpr Vex kAddInt{1, 1, 0xFE}, kSubInt{1, 1, 0xFA}, kMulInt{1, 2, 0x40},
    kEqualInt{1, 1, 0x76}, kGreaterInt{1, 1, 0x66}, kGreaterLong{1, 2, 0x37, true},
    kMinInt{1, 2, 0x39}, kMaxInt{1, 2, 0x3D}, kMinUnsigned{1, 2, 0x3B}, kMaxUnsigned{1, 2, 0x3F},
    kShift{1, 1, 0x72};
inline constexpr Vex kBytesToInts{1, 2, 0x31}, kSignedBytesToInts{1, 2, 0x21},
    kBytesToLongs{1, 2, 0x32}, kHalvesToInts{1, 2, 0x33}, kFromHalves{1, 2, 0x13},
    kToHalves{1, 3, 0x1D}, kPackSigned{1, 1, 0x6B}, kPackUnsigned{1, 2, 0x2B},
    kPackBytes{1, 1, 0x63}, kPackUnsignedBytes{1, 1, 0x67}, kTruncateToInts{2, 1, 0x5B};
// These take a Rounding.
inline constexpr Vex kRoundFloats{1, 3, 0x08}, kRoundDoubles{1, 3, 0x09, true};
enum Rounding : std::uint8_t { kToNearestEven = 8, kDownwards = 9 };
// AVX-512 only. The narrowing instructions have their target and source swapped.
inline constexpr Vex kFromMask{2, 2, 0x38}, kTernary{1, 3, 0x25}, kIntsToBytes{2, 2, 0x31},
    kLongsToBytes{2, 2, 0x32}, kIntsToHalves{2, 2, 0x33};
enum Predicate : std::uint8_t {
  kEq = 0,
  kUnordered = 3,
  kNe = 4,
  kOrdered = 7,
  kLt = 0x11,
  kLe = 0x12
};

}  // namespace steppe::cpu::jit
