// Powers and remainders of floats. A power that a float can hold comes out exact.
#pragma once

#include "cpu/simd/math.h"

namespace steppe::cpu {
namespace {

using Doubles = Vec<double>;

// A double-double number: high + low has about twice the digits of a double.
struct TwoParts {
  Doubles high, low;
};

// For |a| >= |b|, or a = 0.
STEPPE_INLINE TwoParts exact_sum(Doubles a, Doubles b) {
  const Doubles sum = a + b;
  return {sum, (a - sum) + b};
}

STEPPE_INLINE TwoParts exact_product(Doubles a, Doubles b) {
  const Doubles product = rounded(a * b);
  return {product, fused(a, b, -product)};
}

// n ln 2 + 2 s + 2/3 s^3 + ..., at s = f / (f + 2).
STEPPE_INLINE TwoParts long_log(Doubles x) {
  const auto [n, f] = log_parts(x);
  const Doubles inverse = 1 / (f + 2), s = rounded(f * inverse);
  const Doubles s_low = fused(-s, f, f - 2 * s) * inverse;
  const auto [z, z_low] = exact_product(s, s);
  const auto [cube, cube_low] = exact_product(z, s);
  const auto [third, third_low] = exact_product(cube, splat(2.0 / 3));
  const auto [head, head_low] = exact_sum(2 * s, third);
  const auto [sum, sum_low] = exact_sum(n * kLn2High<double>, head);
  constexpr double kTwoThirdsLow = 0x1.5555555555555p-55;
  const Doubles small = (third_low + cube * kTwoThirdsLow + 2.0 / 3 * (cube_low + z_low * s)) +
                        2 * s_low * (1 + z * (1 + z)) + (head_low + sum_low) + n * kLn2Low<double>;
  return exact_sum(sum, small + cube * z * polynomial(z, Coefficients<double>::kLogRest));
}

// These two take a positive normal x and a y of at most 2^64 in size.
STEPPE_INLINE Doubles plain_power(Doubles x, Doubles y) {
  const auto [logarithm, logarithm_low] = long_log(x);
  const auto [product, product_low] = exact_product(logarithm, y);
  const Doubles limit = splat(760.0), exponent = at_most(limit, at_least(-limit, product));
  const Doubles n = (exponent * 1.4426950408889634 + kRounder<double>)-kRounder<double>;
  const Doubles low = exponent == product ? product_low + logarithm_low * y : Doubles{};
  const auto [r, r_low] = exact_sum(exponent - n * kLn2High<double>, low - n * kLn2Low<double>);
  const auto [head, head_low] = exact_sum(splat(1.0), r);
  const Doubles curve = r * r * polynomial(r, Coefficients<double>::kExpm1);
  return scale(head + (curve + (head_low + r_low * head)), n);
}

STEPPE_INLINE Vec<float> plain_power(Vec<float> x, Vec<float> y) {
  const auto half = [](Doubles n, Doubles f, Doubles times) {
    constexpr double kMarker = kRounder<double> + kExponentBias<double>;
    const Doubles s = f / (f + 2), limit = splat(200.0);
    const Doubles log2 = n + s * polynomial(s * s, Coefficients<float>::kPowLog);
    const Doubles exponent = at_most(limit, at_least(-limit, times * log2));
    const Doubles marked = exponent + kMarker, r = exponent - (marked - kMarker);
    return (1 + r * polynomial(r, Coefficients<float>::kPowExp)) *
           bits_as<Doubles>(bits_as<Vec<std::uint64_t>>(marked) << kMantissaBits<double>);
  };
  const auto [n, f] = log_parts(x);
  return to_floats(half(to_doubles<0>(n), to_doubles<0>(f), to_doubles<0>(y)),
                   half(to_doubles<1>(n), to_doubles<1>(f), to_doubles<1>(y)));
}

template <class V, class T = Element<V>>
STEPPE_INLINE V pow(V x, V y) {
  const V size = magnitude(x), one = splat(T{1}), limit = splat(T{0x1p64});
  V result = plain_power(size, at_most(limit, at_least(-limit, y)));
  if (!any_lane(~((x >= kLeastNormal<T>)&(x < kInfinity<T>)&(magnitude(y) >= 0)))) return result;
  const Mask<V> is_huge = size == kInfinity<T>, is_zero = size < kLeastNormal<T>;
  result = (is_huge | is_zero) ? ((is_huge ^ (y < 0)) != 0 ? splat(kInfinity<T>) : V{}) : result;
  const Mask<V> is_whole = round_to_even(y) == y;
  result = (is_whole & (round_to_even(y / 2) != y / 2)) ? with_sign_of(result, x) : result;
  result = ((x < 0) & ~(is_whole | is_huge | is_zero)) ? splat(kNan<T>) : result;
  result = size + magnitude(y) >= 0 ? result : splat(kNan<T>);
  return ((x == 1) | (y == 0)) ? one : result;
}

// As C's fmod, but for the sign of a zero.
template <class V, class T = Element<V>>
STEPPE_INLINE V truncated_remainder(V a, V b) {
  const V size = magnitude(a), divisor = magnitude(b), quotient = size / divisor;
  V rest = fused(-round_down(quotient), divisor, size);
  rest = rest < 0 ? rest + divisor : rest;
  rest = size < divisor ? a : with_sign_of(rest, a);
  // In these lanes the quotient may be off by more than one, or the product overflow or underflow.
  const Mask<V> is_far = (quotient > pick<T>(0x1p22, 0x1p51)) |
                         (size > pick<T>(0x1p126, 0x1p1022)) |
                         (divisor < pick<T>(0x1p-78, 0x1p-916));
  if (!any_lane(is_far)) return rest;
  return one_by_one(
      is_far, rest, [](double x, double y) { return __builtin_fmod(x, y); }, a, b);
}

template <class V>
STEPPE_INLINE Mask<V> crosses_zero(V remainder, V b) {
  return (remainder != 0) & ((remainder < 0) ^ (b < 0));
}

template <class V>
STEPPE_INLINE V mod(V a, V b) {
  const V rest = truncated_remainder(a, b);
  return rest == 0 ? with_sign_of(V{}, b) : crosses_zero(rest, b) ? rest + b : rest;
}

template <class V>
STEPPE_INLINE V floor_div(V a, V b) {
  const V rest = b == 0 ? V{} : truncated_remainder(a, b);
  const V quotient = round_to_even((a - rest) / b);
  return crosses_zero(rest, b) ? quotient - 1 : quotient;
}

}  // namespace
}  // namespace steppe::cpu
