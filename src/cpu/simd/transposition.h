// Transposes a matrix of any shape through registers.
#pragma once

#include "cpu/simd/lanes.h"

namespace steppe::cpu {
namespace {

// Shuffles are cheapest within 16 bytes.
inline constexpr int kGroupBytes = 16;
inline constexpr int kGroups = kVectorBytes / kGroupBytes;
using Group = Vec<std::uint32_t, 4>;

template <int kBytes>
STEPPE_INLINE Group load_group(const void* from) {
  Group group{};
  if constexpr (kBytes == kGroupBytes) {
    __builtin_memcpy(&group, from, kBytes);
  } else {
    std::uint64_t first = 0;
    __builtin_memcpy(&first, from, smaller(kBytes, 8));
    group = bits_as<Group>(Vec<std::uint64_t, 2>{first, 0});
    if constexpr (kBytes == 12) group[2] = static_cast<const std::uint32_t*>(from)[2];
  }
  return group;
}

template <int kBytes>
STEPPE_INLINE void store_group(void* to, Group group) {
  if constexpr (kBytes == 12) {
    __builtin_memcpy(to, &group, 8);
    static_cast<std::uint32_t*>(to)[2] = group[2];
  } else {
    __builtin_memcpy(to, &group, kBytes);
  }
}

// A vector of groups that lie `stride` apart.
template <int kBytes, class T>
STEPPE_INLINE Vec<T> load_groups(const T* from, int64_t stride) {
#if defined(STEPPE_AVX512) || defined(STEPPE_AVX2)
  const auto pair = [&](int i) {
    return _mm256_set_m128i(bits_as<__m128i>(load_group<kBytes>(from + (i + 1) * stride)),
                            bits_as<__m128i>(load_group<kBytes>(from + i * stride)));
  };
#endif
#if defined(STEPPE_AVX512)
  return bits_as<Vec<T>>(
      _mm512_maskz_inserti64x4(0xFF, _mm512_castsi256_si512(pair(0)), pair(2), 1));
#elif defined(STEPPE_AVX2)
  return bits_as<Vec<T>>(pair(0));
#else
  static_cast<void>(stride);
  return bits_as<Vec<T>>(load_group<kBytes>(from));
#endif
}

// to[j][i] = from[i][j], where the source has `height` rows of `width` adjacent elements.
template <class T>
struct Transposition {
  static constexpr int kSide = kGroupBytes / sizeof(T);

  const T* from;
  T* to;
  int64_t from_stride, to_stride, height, width;

  // A vector's worth of rows, and kCount columns, of which it reads kTouched.
  template <int kCount, int kTouched>
  STEPPE_INLINE void tall_block(int64_t row, int64_t column) const {
    Vec<T> square[kSide];
#pragma GCC unroll 16
    for (int i = 0; i < kSide; ++i)
      square[i] = load_groups<kTouched * sizeof(T)>(from + (row + i) * from_stride + column,
                                                    kSide * from_stride);
    transpose(square);
#pragma GCC unroll 16
    for (int i = 0; i < kCount; ++i) store(to + (column + i) * to_stride + row, square[i]);
  }

  // kCount rows, and a vector's worth of columns. It writes kTouched elements for each, in order.
  template <int kCount, int kTouched>
  STEPPE_INLINE void wide_block(int64_t column, int64_t row) const {
    Vec<T> square[kSide] = {};
#pragma GCC unroll 16
    for (int i = 0; i < kCount; ++i) square[i] = load(from + (row + i) * from_stride + column);
    transpose(square);
#pragma GCC unroll 64
    for (int i = 0; i < kLanes<T>; ++i) {
      Group groups[kGroups];
      __builtin_memcpy(groups, &square[i % kSide], sizeof groups);
      store_group<kTouched * sizeof(T)>(to + (column + i) * to_stride + row, groups[i / kSide]);
    }
  }

  // Blocks go down the long side, and those at an edge overlap the ones before.
  template <bool kTall, int kCount>
  __attribute__((noinline, flatten)) void in_blocks() const {
    const Transposition self = *this;
    const int64_t along = kTall ? height : width, across = kTall ? width : height;
    const auto block = [&]<int kTouched>(std::integral_constant<int, kTouched>, int64_t i,
                                         int64_t j) {
      kTall ? self.template tall_block<kCount, kTouched>(i, j)
            : self.template wide_block<kCount, kTouched>(i, j);
    };
    int64_t i = 0;
    // Where short rows follow one another, whole groups may run on into the next.
    if (kCount < kSide && 2 * kCount >= kSide && (kTall ? from_stride : to_stride) == kCount) {
      for (; i + kLanes<T> < along; i += kLanes<T>)
        block(std::integral_constant<int, kSide>{}, i, 0);
    }
    for (; i < along; i += kLanes<T>) {
      for (int64_t j = 0; j < across; j += kCount) {
        block(std::integral_constant<int, kCount>{}, smaller(i, along - kLanes<T>),
              smaller(j, across - kCount));
      }
    }
  }

  // False if the short side is too short.
  template <bool kTall, int kCount = kSide>
  bool try_blocks() const {
    if ((kTall ? width : height) >= kCount) return in_blocks<kTall, kCount>(), true;
    if constexpr (sizeof(T) >= 4 && kCount > 2) return try_blocks<kTall, kCount - 1>();
    return false;
  }

  // Transposes the matrix, or returns false if it is too small for vectors.
  bool in_vectors() const {
    return (height >= kLanes<T> && try_blocks<true>()) ||
           (width >= kLanes<T> && try_blocks<false>());
  }
};

}  // namespace
}  // namespace steppe::cpu
