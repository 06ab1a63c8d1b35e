// The 16-bit floats, which are widened to float32 as they are read.
#pragma once

#include "cpu/simd/kernels.h"
#include "cpu/simd/math.h"

namespace steppe::cpu {
namespace {

using Words = Vec<std::uint32_t>;
using Floats = Vec<float>;

// `count` 16-bit elements, each in the low half of a word.
STEPPE_INLINE Words load_halves(const std::uint16_t* from, int64_t count) {
#if defined(STEPPE_AVX512)
  return bits_as<Words>(
      _mm512_maskz_cvtepu16_epi32(0xFFFF, _mm256_maskz_loadu_epi16(first_bits(count), from)));
#else
  Vec<std::uint16_t, kLanes<float> > halves{};
  if (count == kLanes<float>) {
    __builtin_memcpy(&halves, from, sizeof halves);
  } else {
    for (int i = 0; i < kLanes<float> - 1 && i < count; ++i) halves[i] = from[i];
  }
#if defined(STEPPE_AVX2)
  return bits_as<Words>(_mm256_cvtepu16_epi32(bits_as<__m128i>(halves)));
#else
  return __builtin_convertvector(halves, Words);
#endif
#endif
}

STEPPE_INLINE void store_halves(std::uint16_t* to, Words words, int64_t count) {
#if defined(STEPPE_AVX512)
  _mm256_mask_storeu_epi16(to, first_bits(count),
                           _mm512_maskz_cvtepi32_epi16(0xFFFF, bits_as<__m512i>(words)));
#else
  const auto halves = __builtin_convertvector(words, Vec<std::uint16_t, kLanes<float> >);
  if (count == kLanes<float>) {
    __builtin_memcpy(to, &halves, sizeof halves);
  } else {
    for (int i = 0; i < kLanes<float> - 1 && i < count; ++i) to[i] = halves[i];
  }
#endif
}

// Each format reads and writes `count` elements, and rounds to nearest even.
struct BFloat16Format {
  using Stored = std::uint16_t;

  static STEPPE_INLINE Floats read(const Stored* from, int64_t count) {
    return bits_as<Floats>(load_halves(from, count) << 16);
  }
  static STEPPE_INLINE void write(Stored* to, Floats x, int64_t count) {
    const auto word = bits_as<Words>(x);
    const Words rounded = word + 0x7FFF + ((word >> 16) & 1);
    // NOLINTNEXTLINE(misc-redundant-expression): only a NaN differs from itself.
    store_halves(to, (x == x ? rounded : word | 0x400000) >> 16,
                 count);  // NOLINT(misc-redundant-expression)
  }
};

struct Float16Format {
  using Stored = std::uint16_t;

  static STEPPE_INLINE Floats read(const Stored* from, int64_t count) {
#if defined(STEPPE_AVX512)
    return bits_as<Floats>(
        _mm512_maskz_cvtph_ps(0xFFFF, _mm256_maskz_loadu_epi16(first_bits(count), from)));
#else
#if defined(STEPPE_AVX2)
    if (count == kLanes<float>) {
      return bits_as<Floats>(
          _mm256_cvtph_ps(_mm_loadu_si128(reinterpret_cast<const __m128i*>(from))));
    }
#endif
    const Words bits = load_halves(from, count);
    const Words size = bits & 0x7FFF;
    const Words normal =
        (size << 13) + (size >= 0x7C00 ? Words{} + 0x70000000 : Words{} + 0x38000000);
    const Floats small = bits_as<Floats>(size + 0x3F000000) - 0.5F;
    return bits_as<Floats>((size < 0x400 ? bits_as<Words>(small) : normal) | ((bits ^ size) << 16));
#endif
  }

  static STEPPE_INLINE void write(Stored* to, Floats x, int64_t count) {
#if defined(STEPPE_AVX512)
    _mm256_mask_storeu_epi16(to, first_bits(count),
                             _mm512_maskz_cvtps_ph(0xFFFF, bits_as<__m512>(x), 0));
#else
#if defined(STEPPE_AVX2)
    if (count == kLanes<float>) {
      return _mm_storeu_si128(reinterpret_cast<__m128i*>(to),
                              _mm256_cvtps_ph(bits_as<__m256>(x), 0));
    }
#endif
    const auto size = bits_as<Words>(magnitude(x));
    Words half = (size - 0x38000000 + 0xFFF + ((size >> 13) & 1)) >> 13;
    half = size < 0x38800000 ? bits_as<Words>(magnitude(x) + 0.5F) - 0x3F000000 : half;
    half = size >= 0x47800000 ? Words{} + 0x7C00 : half;
    half = size > 0x7F800000 ? Words{} + 0x7E00 : half;
    store_halves(to, half | (bits_as<Words>(sign_bit(x)) >> 16), count);
#endif
  }
};

template <class T>
struct PlainFormat {
  using Stored = T;

  static STEPPE_INLINE Vec<T> read(const T* from, int64_t count) {
    return count == kLanes<T> ? load(from) : load_first(from, count);
  }
  static STEPPE_INLINE void write(T* to, Vec<T> x, int64_t count) {
    count == kLanes<T> ? store(to, x) : store_first(to, x, count);
  }
};

template <class From, class To>
void reformat_tile(const graph::Tile& given) {
  const graph::Tile tile = given;
  constexpr int kStep = kLanes<float>;
  for (int64_t row = 0; row < tile.rows; ++row) {
    const auto* from =
        static_cast<const typename From::Stored*>(tile.in[0].data) + row * tile.in[0].row_stride;
    auto* to = static_cast<typename To::Stored*>(tile.out) + row * tile.out_row_stride;
    int64_t i = 0;
    if (tile.in[0].column_stride == 0) {
      const Floats value = splat(From::read(from, 1)[0]);
      for (; i < tile.columns; i += kStep)
        To::write(to + i, value, smaller(kStep, tile.columns - i));
      continue;
    }
    for (; i + kStep <= tile.columns; i += kStep)
      To::write(to + i, From::read(from + i, kStep), kStep);
    if (i < tile.columns)
      To::write(to + i, From::read(from + i, tile.columns - i), tile.columns - i);
  }
}

}  // namespace
}  // namespace steppe::cpu
