// Functions of float and double vectors. tests/cpp/cpu/math_test.cpp holds their error bounds.
#pragma once

#include "cpu/simd/coefficients.h"
#include "cpu/simd/lanes.h"

namespace steppe::cpu {
namespace {

template <class T>
constexpr T pick(double single, double twice) {
  return static_cast<T>(sizeof(T) == 4 ? single : twice);
}

// ln 2 in two parts, the first so short that its product with an exponent is exact.
template <class T>
constexpr T kLn2High = pick<T>(0x1.62ep-1, 0x1.62e42feep-1);
template <class T>
constexpr T kLn2Low = pick<T>(0x1.0bfbe8p-15, 0x1.a39ef35793c76p-33);
template <class T>
constexpr T kInfinity = static_cast<T>(__builtin_inf());
template <class T>
constexpr T kNan = static_cast<T>(__builtin_nan(""));
template <class T>
constexpr T kLeastNormal = pick<T>(0x1p-126, 0x1p-1022);

template <class V, class T, int kTerms>
STEPPE_INLINE V polynomial(V x, const T (&coefficients)[kTerms]) {
  V sum = splat(coefficients[0]);
  if constexpr (kTerms > 8 && kTerms % 2 == 1) {
    // Separate chains for the even and the odd powers halve the latency. The lowest terms decide
    // the error, so they are added by Horner's rule.
    const V square = x * x;
    V other = splat(coefficients[1]);
#pragma GCC unroll 16
    for (int i = 2; i < kTerms - 1; i += 2) {
      sum = sum * square + coefficients[i];
      other = other * square + coefficients[i + 1];
    }
    return (sum * x + other) * x + coefficients[kTerms - 1];
  }
#pragma GCC unroll 32
  for (int i = 1; i < kTerms; ++i) sum = sum * x + coefficients[i];
  return sum;
}

template <class V>
STEPPE_INLINE Mask<V> sign_bit(V x) {
  return bits_as<Mask<V>>(x) & bits_as<Mask<V>>(-V{});
}

template <class V>
STEPPE_INLINE V magnitude(V x) {
  return bits_as<V>(bits_as<Mask<V>>(x) & ~bits_as<Mask<V>>(-V{}));
}

template <class V>
STEPPE_INLINE V with_sign_of(V positive, V x) {
  return bits_as<V>(bits_as<Mask<V>>(positive) | sign_bit(x));
}

// These pass NaN on from either side.
template <class V>
STEPPE_INLINE V maximum(V a, V b) {
  return a != a ? a : a > b ? a : b;  // NOLINT(misc-redundant-expression)
}

template <class V>
STEPPE_INLINE V minimum(V a, V b) {
  return a != a ? a : a < b ? a : b;  // NOLINT(misc-redundant-expression)
}

template <class V, class T = Element<V>>
STEPPE_INLINE V round_to_even(V x) {
  constexpr T kAllWhole = pick<T>(0x1p23, 0x1p52);
  const V size = magnitude(x);
  return size < kAllWhole ? with_sign_of((size + kAllWhole) - kAllWhole, x) : x;
}

template <class V>
STEPPE_INLINE V round_down(V x) {
  const V nearest = round_to_even(x);
  return nearest > x ? nearest - 1 : nearest;
}

// exp(x) = 2^n (1 + rest), for x that is not far beyond the range of exp.
template <class V>
struct ExpParts {
  V n;
  V rest;
  // 2^n, for n from the least normal exponent up to one above the largest, which gives infinity.
  V power;
};

template <class V, class T = Element<V>>
STEPPE_INLINE ExpParts<V> exp_parts(V x) {
  using Bits = Vec<std::make_unsigned_t<Element<Mask<V>>>>;
  constexpr T kBiased = kRounder<T> + kExponentBias<T>;
  const V exponent = x * static_cast<T>(1.4426950408889634) + kBiased, n = exponent - kBiased;
  const V r = (x - n * kLn2High<T>)-n * kLn2Low<T>;
  return {n, r + r * r * polynomial(r, Coefficients<T>::kExpm1),
          bits_as<V>(bits_as<Bits>(exponent) << kMantissaBits<T>)};
}

template <class V, class T = Element<V>>
STEPPE_INLINE V exp(V x) {
  const V limit = splat(pick<T>(110, 760));
  const ExpParts<V> parts = exp_parts(at_most(limit, at_least(-limit, x)));
  return scale(parts.rest + 1, parts.n);
}

// For x at which exp(x) is far from overflow and underflow.
template <class V>
STEPPE_INLINE V expm1_of_moderate(V x) {
  const ExpParts<V> parts = exp_parts(x);
  return parts.power * parts.rest + (parts.power - 1);
}

template <class V, class T = Element<V>>
STEPPE_INLINE V expm1(V x) {
  const V limit = splat(T{40});
  return x > limit ? exp(x) : expm1_of_moderate(at_most(limit, at_least(-limit, x)));
}

template <class V, class T = Element<V>>
STEPPE_INLINE V tanh(V x) {
  const V size = at_most(splat(T{20}), magnitude(x));
  const V grown = expm1_of_moderate(size + size);
  return with_sign_of(grown / (grown + 2), x);
}

// `parts.power` overflows, giving 0, only where the result would be a denormal.
template <class V, class T = Element<V>>
STEPPE_INLINE V sigmoid(V x) {
  const ExpParts<V> parts =
      exp_parts(at_most(splat(pick<T>(89, 710)), at_least(splat(T{-80}), -x)));
  return 1 / (1 + parts.power * (parts.rest + 1));
}

// x = 2^n (1 + f), with 1 + f between sqrt(1/2) and sqrt(2), for a positive normal x.
template <class V>
struct LogParts {
  V n;
  V f;
};

template <class V, class T = Element<V>>
STEPPE_INLINE LogParts<V> log_parts(V x) {
  using Bits = Vec<std::make_unsigned_t<Element<Mask<V>>>>;
  const auto one = bits_as<Bits>(splat(T{1}));
  const Bits shifted =
      bits_as<Bits>(x) + (one - bits_as<Bits>(splat(static_cast<T>(0.7071067811865476))));
  const Bits exponent = shifted >> kMantissaBits<T>;
  return {
      bits_as<V>(exponent + bits_as<Bits>(splat(kRounder<T>))) - (kRounder<T> + kExponentBias<T>),
      bits_as<V>(bits_as<Bits>(x) - (exponent << kMantissaBits<T>)+one) - 1};
}

template <class V, class T = Element<V>>
STEPPE_INLINE V log_of_normal(V x) {
  const auto [n, f] = log_parts(x);
  const V s = f / (f + 2);
  const V z = s * s;
  const V tail = s * (f - z * polynomial(z, Coefficients<T>::kLog));
  return n * kLn2High<T> + (f - (tail - n * kLn2Low<T>));
}

// A denormal counts as zero.
template <class V, class T = Element<V>>
STEPPE_INLINE V log(V x) {
  V result = log_of_normal(x);
  result = x < kInfinity<T> ? result : x;
  result = x < kLeastNormal<T> ? splat(-kInfinity<T>) : result;
  return x < 0 ? splat(kNan<T>) : result;
}

template <class V, class T = Element<V>>
STEPPE_INLINE V log1p(V x) {
  const V sum = x + 1;
  const V result = log(sum);
  // The second term gives back what rounding took from the sum.
  return magnitude(result) < kInfinity<T> ? result + (x - (sum - 1)) / sum : result;
}

template <class V, class T = Element<V>>
STEPPE_INLINE V erf(V x) {
  const V size = at_most(splat(Coefficients<T>::kErfEnd), magnitude(x));
  const V square = size * size;
  const V near = size * (1 + polynomial(square, Coefficients<T>::kErf));
  const ExpParts<V> parts = exp_parts(-square);
  const V far = 1 - (parts.power * parts.rest + parts.power) *
                        polynomial((size - 2) / (size + 2), Coefficients<T>::kErfc);
  return with_sign_of(size < 1 ? near : far, x);
}

}  // namespace
}  // namespace steppe::cpu
