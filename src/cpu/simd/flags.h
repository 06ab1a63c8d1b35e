// Moves between bools in memory and the masks that comparisons give.
#pragma once

#include "cpu/simd/vector.h"

namespace steppe::cpu {
namespace {

// Reads `count` bools as a mask for vectors of T.
template <class T>
STEPPE_INLINE Mask<Vec<T>> load_flags(const std::uint8_t* from, int64_t count) {
  if constexpr (sizeof(T) == 1) {
    return load_first(from, count) != 0;
  } else if constexpr (sizeof(T) == 2) {
    Vec<std::uint8_t, kLanes<T>> bytes{};
    __builtin_memcpy(&bytes, from, static_cast<std::uint8_t>(count));
    return __builtin_convertvector(bytes, Mask<Vec<T>>) != 0;
  } else {
#if defined(STEPPE_AVX512)
    const __m128i bytes = _mm_maskz_loadu_epi8(first_bits(count), from);
    return bits_as<Mask<Vec<T>>>(sizeof(T) == 4 ? _mm512_maskz_cvtepu8_epi32(0xFFFF, bytes)
                                                : _mm512_maskz_cvtepu8_epi64(0xFF, bytes)) != 0;
#else
    std::uint64_t word = 0;
    if (count == kLanes<T>) {
      __builtin_memcpy(&word, from, kLanes<T>);
    } else {
      for (int i = 0; i < count; ++i) word |= std::uint64_t{from[i]} << (8 * i);
    }
#if defined(STEPPE_AVX2)
    const __m128i bytes = _mm_cvtsi64_si128(static_cast<int64_t>(word));
    return bits_as<Mask<Vec<T>>>(sizeof(T) == 4 ? _mm256_cvtepu8_epi32(bytes)
                                                : _mm256_cvtepu8_epi64(bytes)) != 0;
#else
    Mask<Vec<T>> bits{};
    for (int i = 0; i < kLanes<T>; ++i) bits[i] = 1 << (8 * i);
    return (bits & static_cast<int>(word)) != 0;
#endif
#endif
  }
}

// Writes the first `count` lanes of a mask as bools.
template <class T>
STEPPE_INLINE void store_flags(std::uint8_t* to, Mask<Vec<T>> mask, int64_t count) {
  if constexpr (sizeof(T) == 1) {
    store_first(to, bits_as<Vec<std::uint8_t>>(mask & 1), count);
  } else if constexpr (sizeof(T) == 2) {
    const auto bytes = __builtin_convertvector(mask & 1, Vec<std::uint8_t, kLanes<T>>);
    __builtin_memcpy(to, &bytes, static_cast<std::uint8_t>(count));
  } else {
#if defined(STEPPE_AVX512)
    const auto words = bits_as<__m512i>(mask);
    const __mmask16 bits =
        sizeof(T) == 4 ? _mm512_movepi32_mask(words) : _mm512_movepi64_mask(words);
    _mm_mask_storeu_epi8(to, first_bits(count), _mm_maskz_set1_epi8(bits, 1));
#else
#if defined(STEPPE_AVX2)
    if (sizeof(T) == 4 && count == kLanes<T>) {
      const auto words = bits_as<__m256i>(mask & 1);
      const __m128i halves =
          _mm_packs_epi32(_mm256_castsi256_si128(words), _mm256_extracti128_si256(words, 1));
      return _mm_storel_epi64(reinterpret_cast<__m128i*>(to), _mm_packs_epi16(halves, halves));
    }
    if (sizeof(T) == 8 && count == kLanes<T>) {
      // The product moves bit i to the start of byte i.
      const std::uint32_t bytes = _mm256_movemask_pd(bits_as<__m256d>(mask)) * 0x204081 & 0x1010101;
      __builtin_memcpy(to, &bytes, sizeof bytes);
      return;
    }
#endif
    for (int i = 0; i < kLanes<T> && i < count; ++i) to[i] = mask[i] & 1;
#endif
  }
}

}  // namespace
}  // namespace steppe::cpu
