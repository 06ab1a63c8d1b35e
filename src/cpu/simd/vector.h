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

// Some but not all lanes, in pieces of a half, a quarter and so on.
template <class T, class V>
STEPPE_INLINE void store_pieces(T* to, V value, int64_t count) {
  constexpr int kHalf = sizeof(V) / sizeof(T) / 2;
  if constexpr (kHalf == 1) {
    *to = value[0];
  } else if constexpr (kHalf > 4) {
    __builtin_memcpy(to, &value, count * sizeof(T));
  } else {
    Vec<T, kHalf> halves[2];
    __builtin_memcpy(halves, &value, sizeof value);
    const auto low = halves[0], high = halves[1];
    if (count < kHalf) return store_pieces(to, low, count);
    __builtin_memcpy(to, &low, sizeof low);
    if (count > kHalf) store_pieces(to + kHalf, high, count - kHalf);
  }
}

template <class T>
STEPPE_INLINE void store_first(T* to, Vec<T> value, int64_t count) {
#if defined(STEPPE_AVX512)
  _mm512_mask_storeu_epi8(to, first_bits(count * sizeof(T)), bits_as<__m512i>(value));
#else
  if (count == kLanes<T>) return store(to, value);
  store_pieces(to, value, count);
#endif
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

#if defined(STEPPE_AVX512) || defined(STEPPE_AVX2) || defined(STEPPE_NEON)
// a * b + c, rounded once, however the code is optimised.
template <class V>
STEPPE_INLINE V fused(V a, V b, V c) {
  constexpr bool kSingle = sizeof(Element<V>) == 4;
#if defined(STEPPE_AVX512)
  if constexpr (kSingle)
    return bits_as<V>(_mm512_fmadd_ps(bits_as<__m512>(a), bits_as<__m512>(b), bits_as<__m512>(c)));
  return bits_as<V>(_mm512_fmadd_pd(bits_as<__m512d>(a), bits_as<__m512d>(b), bits_as<__m512d>(c)));
#elif defined(STEPPE_AVX2)
  if constexpr (kSingle)
    return bits_as<V>(_mm256_fmadd_ps(bits_as<__m256>(a), bits_as<__m256>(b), bits_as<__m256>(c)));
  return bits_as<V>(_mm256_fmadd_pd(bits_as<__m256d>(a), bits_as<__m256d>(b), bits_as<__m256d>(c)));
#else
  if constexpr (kSingle)
    return bits_as<V>(
        vfmaq_f32(bits_as<float32x4_t>(c), bits_as<float32x4_t>(a), bits_as<float32x4_t>(b)));
  return bits_as<V>(
      vfmaq_f64(bits_as<float64x2_t>(c), bits_as<float64x2_t>(a), bits_as<float64x2_t>(b)));
#endif
}
#else
// a * b + c from the product and its error (Dekker), which is as exact where the two cancel.
template <class V>
STEPPE_INLINE V fused(V a, V b, V c) {
  constexpr int kLowBits = sizeof(Element<V>) == 4 ? 12 : 27;
  const auto high = [](V x) { return bits_as<V>(bits_as<Mask<V>>(x) & -(1 << kLowBits)); };
  const V product = rounded(a * b), a1 = high(a), a2 = a - a1, b1 = high(b), b2 = b - b1;
  return (c + product) + ((((a1 * b1 - product) + a1 * b2) + a2 * b1) + a2 * b2);
}
#endif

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

}  // namespace
}  // namespace steppe::cpu
