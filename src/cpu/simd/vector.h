// The thin layer over vector extensions: all that differs between instruction sets.
//
// This folder's headers are compiled once for each instruction set. So everything in them has
// internal linkage, and they call no inline function from elsewhere, of which the linker might
// keep a copy that this processor cannot run.
#pragma once

#include <cstdint>
#include <type_traits>
#include <utility>

#if defined(STEPPE_PORTABLE)
#elif defined(__AVX512F__)
#define STEPPE_AVX512
#include <immintrin.h>
#elif defined(__AVX2__)
#define STEPPE_AVX2
#include <immintrin.h>
#elif defined(__aarch64__)
#define STEPPE_NEON
#include <arm_neon.h>
#endif

#define STEPPE_INLINE inline __attribute__((always_inline))

namespace steppe::cpu {
namespace {

using std::int64_t;

#if defined(STEPPE_AVX512)
inline constexpr int kVectorBytes = 64;
inline constexpr int kRegisters = 32;
#elif defined(STEPPE_AVX2)
inline constexpr int kVectorBytes = 32;
inline constexpr int kRegisters = 16;
#elif defined(STEPPE_NEON)
inline constexpr int kVectorBytes = 16;
inline constexpr int kRegisters = 32;
#else
inline constexpr int kVectorBytes = 16;
inline constexpr int kRegisters = 16;
#endif

inline constexpr int kLineBytes = 64;

template <class T>
inline constexpr int kLanes = kVectorBytes / sizeof(T);

template <class T, int kCount>
struct VectorOf {
  typedef T Type __attribute__((vector_size(kCount * sizeof(T))));  // NOLINT(modernize-use-using)
};
template <class T, int kCount = kLanes<T>>
using Vec = typename VectorOf<T, kCount>::Type;

template <class V>
using Element = std::remove_cvref_t<decltype(V{}[0])>;
// What a comparison gives: signed integers of the same width, all ones for true.
template <class V>
using Mask = decltype(V{} < V{});

template <class To, class From>
STEPPE_INLINE To bits_as(From value) {
  return __builtin_bit_cast(To, value);
}

constexpr int64_t smaller(int64_t a, int64_t b) { return a < b ? a : b; }

// Subtracting zero keeps the sign of a zero.
template <class T>
STEPPE_INLINE Vec<T> splat(T value) {
  return value - Vec<T>{};
}

// The same value, which the compiler cannot fuse into the next op.
template <class V>
STEPPE_INLINE V rounded(V value) {
#if defined(__x86_64__)
  asm("" : "+v"(value));
#elif defined(__aarch64__)
  asm("" : "+w"(value));
#else
  asm("" : "+m"(value));
#endif
  return value;
}

template <class T>
STEPPE_INLINE Vec<T> load(const T* from) {
  Vec<T> value;
  __builtin_memcpy(&value, from, sizeof value);
  return value;
}

template <class T>
STEPPE_INLINE void store(T* to, Vec<T> value) {
  __builtin_memcpy(to, &value, sizeof value);
}

#if defined(STEPPE_AVX512)
STEPPE_INLINE std::uint64_t first_bits(int64_t count) { return _bzhi_u64(~0ULL, count); }
#elif defined(STEPPE_AVX2)
STEPPE_INLINE __m256i first_words(int64_t bytes) {
  return bits_as<__m256i>(Vec<int>{0, 4, 8, 12, 16, 20, 24, 28} < static_cast<int>(bytes));
}
#endif

// These touch only the first `count` elements, from 1 to a whole vector. The other lanes are zero.
template <class T>
STEPPE_INLINE Vec<T> load_first(const T* from, int64_t count) {
#if defined(STEPPE_AVX512)
  return bits_as<Vec<T>>(_mm512_maskz_loadu_epi8(first_bits(count * sizeof(T)), from));
#else
  if (count == kLanes<T>) return load(from);
#if defined(STEPPE_AVX2)
  if constexpr (sizeof(T) >= 4) {
    return bits_as<Vec<T>>(
        _mm256_maskload_ps(reinterpret_cast<const float*>(from), first_words(count * sizeof(T))));
  }
#endif
  Vec<T> value{};
  for (int i = 0; i < kLanes<T> - 1 && i < count; ++i) value[i] = from[i];
  return value;
#endif
}

template <class T>
STEPPE_INLINE void store_first(T* to, Vec<T> value, int64_t count) {
#if defined(STEPPE_AVX512)
  _mm512_mask_storeu_epi8(to, first_bits(count * sizeof(T)), bits_as<__m512i>(value));
#else
  if (count == kLanes<T>) return store(to, value);
  for (int i = 0; i < kLanes<T> - 1 && i < count; ++i) to[i] = value[i];
#endif
}

// Reads `count` bools as a mask for vectors of T.
template <class T>
STEPPE_INLINE Mask<Vec<T>> load_flags(const std::uint8_t* from, int64_t count) {
  if constexpr (sizeof(T) == 1) {
    return load_first(from, count) != 0;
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

template <class V>
STEPPE_INLINE V square_root(V x) {
  constexpr bool kSingle = sizeof(Element<V>) == 4;
#if defined(STEPPE_AVX512)
  if constexpr (kSingle) return bits_as<V>(_mm512_maskz_sqrt_ps(0xFFFF, bits_as<__m512>(x)));
  return bits_as<V>(_mm512_maskz_sqrt_pd(0xFF, bits_as<__m512d>(x)));
#elif defined(STEPPE_AVX2)
  if constexpr (kSingle) return bits_as<V>(_mm256_sqrt_ps(bits_as<__m256>(x)));
  return bits_as<V>(_mm256_sqrt_pd(bits_as<__m256d>(x)));
#elif defined(STEPPE_NEON)
  if constexpr (kSingle) return bits_as<V>(vsqrtq_f32(bits_as<float32x4_t>(x)));
  return bits_as<V>(vsqrtq_f64(bits_as<float64x2_t>(x)));
#else
  for (int i = 0; i < kLanes<Element<V>>; ++i) {
    x[i] = kSingle ? __builtin_sqrtf(static_cast<float>(x[i])) : __builtin_sqrt(x[i]);
  }
  return x;
#endif
}

template <class T>
inline constexpr int kMantissaBits = sizeof(T) == 4 ? 23 : 52;
template <class T>
inline constexpr int kExponentBias = sizeof(T) == 4 ? 127 : 1023;
// Adding this to a small number rounds it to an integer, which the low bits of the sum then hold.
template <class T>
constexpr T kRounder = sizeof(T) == 4 ? 0x1.8p23 : 0x1.8p52;

// x * 2^n, for whole n of up to twice the exponent's range.
template <class V>
STEPPE_INLINE V scale(V x, V n) {
  using T = Element<V>;
#if defined(STEPPE_AVX512)
  if constexpr (sizeof(T) == 4) {
    return bits_as<V>(_mm512_maskz_scalef_ps(0xFFFF, bits_as<__m512>(x), bits_as<__m512>(n)));
  }
  return bits_as<V>(_mm512_maskz_scalef_pd(0xFF, bits_as<__m512d>(x), bits_as<__m512d>(n)));
#else
  using Bits = Vec<std::make_unsigned_t<Element<Mask<V>>>>;
  const Bits both =
      bits_as<Bits>(n + kRounder<T>) - bits_as<Bits>(splat(kRounder<T>)) + 2 * kExponentBias<T>;
  const Bits first = both >> 1;
  return x * bits_as<V>(first << kMantissaBits<T>) * bits_as<V>((both - first) << kMantissaBits<T>);
#endif
}

// The smaller or larger of a limit and x, or x if that is NaN.
template <class V>
STEPPE_INLINE V at_most(V limit, V x) {
#if defined(STEPPE_AVX512)
  if constexpr (sizeof(Element<V>) == 4) {
    return bits_as<V>(_mm512_maskz_min_ps(0xFFFF, bits_as<__m512>(limit), bits_as<__m512>(x)));
  }
#elif defined(STEPPE_AVX2)
  if constexpr (sizeof(Element<V>) == 4)
    return bits_as<V>(_mm256_min_ps(bits_as<__m256>(limit), bits_as<__m256>(x)));
  return bits_as<V>(_mm256_min_pd(bits_as<__m256d>(limit), bits_as<__m256d>(x)));
#endif
  return limit < x ? limit : x;
}

template <class V>
STEPPE_INLINE V at_least(V limit, V x) {
#if defined(STEPPE_AVX512)
  if constexpr (sizeof(Element<V>) == 4) {
    return bits_as<V>(_mm512_maskz_max_ps(0xFFFF, bits_as<__m512>(limit), bits_as<__m512>(x)));
  }
#elif defined(STEPPE_AVX2)
  if constexpr (sizeof(Element<V>) == 4)
    return bits_as<V>(_mm256_max_ps(bits_as<__m256>(limit), bits_as<__m256>(x)));
  return bits_as<V>(_mm256_max_pd(bits_as<__m256d>(limit), bits_as<__m256d>(x)));
#endif
  return limit > x ? limit : x;
}

// Lanes kFirst, kFirst + 1, ... of a and of b, alternating.
template <int kFirst, class V, int... kLane>
STEPPE_INLINE V interleave(V a, V b, std::integer_sequence<int, kLane...>) {
  constexpr int kCount = sizeof...(kLane);
#if defined(__clang__)
  return __builtin_shufflevector(a, b, (kFirst + kLane / 2 + kLane % 2 * kCount)...);
#else
  return __builtin_shuffle(a, b, Mask<V>{(kFirst + kLane / 2 + kLane % 2 * kCount)...});
#endif
}

template <class V>
STEPPE_INLINE Mask<V> lane_numbers() {
  Mask<V> numbers{};
  for (int i = 0; i < kLanes<Element<V>>; ++i) numbers[i] = i;
  return numbers;
}

// Folds the lanes into one, by halves. `fold` takes vectors of any length.
template <class V, class Fold>
STEPPE_INLINE Element<V> fold_lanes(V value, Fold fold) {
  constexpr int kCount = sizeof(V) / sizeof(Element<V>);
  if constexpr (kCount == 2) {
    return fold(value, V{value[1], value[0]})[0];
  } else {
    Vec<Element<V>, kCount / 2> halves[2];
    __builtin_memcpy(halves, &value, sizeof value);
    return fold_lanes(fold(halves[0], halves[1]), fold);
  }
}

// Lane i is the fold of the lanes of square[i]. It takes far fewer steps than one at a time.
template <class T, class Fold>
STEPPE_INLINE Vec<T> fold_each_vector(Vec<T> (&square)[kLanes<T>], Fold fold) {
  constexpr auto kSequence = std::make_integer_sequence<int, kLanes<T>>{};
#pragma GCC unroll 4
  for (int half = kLanes<T> / 2; half > 0; half /= 2) {
#pragma GCC unroll 8
    for (int i = 0; i < half; ++i) {
      square[i] = fold(interleave<0>(square[i], square[i + half], kSequence),
                       interleave<kLanes<T> / 2>(square[i], square[i + half], kSequence));
    }
  }
  return square[0];
}

}  // namespace
}  // namespace steppe::cpu
