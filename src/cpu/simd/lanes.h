// What works across the lanes of a vector.
#pragma once

#include "cpu/simd/vector.h"

namespace steppe::cpu {
namespace {

// Lane i of the result is lane Source{}(i) of a followed by b.
template <class Source, class V, int... kLane>
STEPPE_INLINE V shuffle(V a, V b, std::integer_sequence<int, kLane...>) {
#if defined(__clang__)
  return __builtin_shufflevector(a, b, Source{}(kLane)...);
#else
  constexpr Mask<V> kSources{Source{}(kLane)...};
  return __builtin_shuffle(a, b, kSources);
#endif
}

template <class V, class Source>
STEPPE_INLINE V shuffle(V a, V b, Source) {
  return shuffle<Source>(a, b, std::make_integer_sequence<int, kLanes<Element<V>>>{});
}

// Within each group of lanes, those from kFirst on of a and of b, alternating.
template <int kFirst, int kGroup, class V>
STEPPE_INLINE V interleave(V a, V b) {
  return shuffle(a, b, [](int i) {
    return i / kGroup * kGroup + kFirst + i % kGroup / 2 + i % 2 * kLanes<Element<V>>;
  });
}

// Transposes squares in registers: one, or with fewer rows than lanes, several side by side.
template <class V, int kRows>
STEPPE_INLINE void transpose(V (&rows)[kRows]) {
  constexpr int kHalf = kRows / 2;
#if defined(STEPPE_AVX2)
  // With AVX2, shuffles across the halves of a vector are slow, so only one round has them.
  if constexpr (kRows == kLanes<Element<V>> && sizeof(Element<V>) >= 4) {
    V halves[2][kHalf];
#pragma GCC unroll 4
    for (int i = 0; i < kHalf; ++i) {
      halves[0][i] = shuffle(rows[i], rows[i + kHalf], [](int j) { return j + j / kHalf * kHalf; });
      halves[1][i] =
          shuffle(rows[i], rows[i + kHalf], [](int j) { return j + (j / kHalf + 1) * kHalf; });
    }
    transpose(halves[0]);
    transpose(halves[1]);
#pragma GCC unroll 8
    for (int i = 0; i < kRows; ++i) rows[i] = halves[i / kHalf][i % kHalf];
    return;
  }
#endif
#pragma GCC unroll 4
  for (int round = 1; round < kRows; round *= 2) {
    V next[kRows];
#pragma GCC unroll 8
    for (int i = 0; i < kHalf; ++i) {
      next[2 * i] = interleave<0, kRows>(rows[i], rows[i + kHalf]);
      next[2 * i + 1] = interleave<kHalf, kRows>(rows[i], rows[i + kHalf]);
    }
#pragma GCC unroll 16
    for (int i = 0; i < kRows; ++i) rows[i] = next[i];
  }
}

// Calls fn(column, lanes) for each vector of a row. For whole ones, `lanes` is a constant.
template <class T, class Fn>
STEPPE_INLINE void for_each_vector(int64_t columns, Fn fn) {
  int64_t column = 0;
  for (; column + kLanes<T> <= columns; column += kLanes<T>) fn(column, kLanes<T>);
  if (column < columns) fn(column, columns - column);
}

template <class V>
STEPPE_INLINE Mask<V> lane_numbers() {
  Mask<V> numbers{};
  for (int i = 0; i < kLanes<Element<V>>; ++i) numbers[i] = i;
  return numbers;
}

// The first `count` elements, and in the other lanes those of `rest`.
template <class T>
STEPPE_INLINE Vec<T> load_first_or(const T* from, int64_t count, Vec<T> rest) {
  return lane_numbers<Vec<T>>() < static_cast<Element<Mask<Vec<T>>>>(count)
             ? load_first(from, count)
             : rest;
}

// Widens the first or the second half of the lanes.
template <int kHalf>
STEPPE_INLINE Vec<double> to_doubles(Vec<float> floats) {
  Vec<float, kLanes<double>> halves[2];
  __builtin_memcpy(halves, &floats, sizeof floats);
  const auto x = halves[kHalf];
#if defined(STEPPE_AVX512)
  return bits_as<Vec<double>>(_mm512_maskz_cvtps_pd(0xFF, bits_as<__m256>(x)));
#elif defined(STEPPE_AVX2)
  return bits_as<Vec<double>>(_mm256_cvtps_pd(bits_as<__m128>(x)));
#else
  return __builtin_convertvector(x, Vec<double>);
#endif
}

STEPPE_INLINE Vec<float> to_floats(Vec<double> low, Vec<double> high) {
  const auto a = __builtin_convertvector(low, Vec<float, kLanes<double>>);
  const auto b = __builtin_convertvector(high, Vec<float, kLanes<double>>);
#if defined(STEPPE_AVX512)
  const __m512 both = _mm512_castps256_ps512(bits_as<__m256>(a));
  return bits_as<Vec<float>>(_mm512_maskz_insertf32x8(0xFFFF, both, bits_as<__m256>(b), 1));
#elif defined(STEPPE_AVX2)
  return bits_as<Vec<float>>(_mm256_set_m128(bits_as<__m128>(b), bits_as<__m128>(a)));
#else
  return Vec<float>{a[0], a[1], b[0], b[1]};
#endif
}

// Whether a comparison holds anywhere.
template <class M>
STEPPE_INLINE bool any_lane(M mask) {
#if defined(STEPPE_AVX512)
  return _mm512_movepi8_mask(bits_as<__m512i>(mask)) != 0;
#elif defined(STEPPE_AVX2)
  return _mm256_movemask_epi8(bits_as<__m256i>(mask)) != 0;
#else
  const auto words = bits_as<Vec<std::uint64_t>>(mask);
  return (words[0] | words[1]) != 0;
#endif
}

// `result`, but in the lanes of `mask` what `scalar` gives for that lane of the arguments.
template <class V, class Scalar, class... Arguments>
__attribute__((noinline, cold)) V one_by_one(Mask<V> mask, V result, Scalar scalar,
                                             Arguments... arguments) {
  for (int i = 0; i < kLanes<Element<V>>; ++i) {
    if (mask[i] != 0) result[i] = static_cast<Element<V>>(scalar(arguments[i]...));
  }
  return result;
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

// Lane i is the fold of the lanes of square[i]. That takes far fewer steps than fold_lanes on each.
template <class T, class Fold>
STEPPE_INLINE Vec<T> fold_each_vector(Vec<T> (&square)[kLanes<T>], Fold fold) {
#pragma GCC unroll 4
  for (int half = kLanes<T> / 2; half > 0; half /= 2) {
#pragma GCC unroll 8
    for (int i = 0; i < half; ++i) {
      square[i] = fold(interleave<0, kLanes<T>>(square[i], square[i + half]),
                       interleave<kLanes<T> / 2, kLanes<T>>(square[i], square[i + half]));
    }
  }
  return square[0];
}

}  // namespace
}  // namespace steppe::cpu
