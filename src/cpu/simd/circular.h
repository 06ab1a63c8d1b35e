// The sine, the cosine and the arctangent.
#pragma once

#include "cpu/simd/math.h"

namespace steppe::cpu {
namespace {

// pi / 2 as a sum of three terms, for Cody and Waite's range reduction.
template <class T>
constexpr T kRightAngle[] = {pick<T>(0x1.921fb6p0, 0x1.921fb54442d18p0),
                             pick<T>(-0x1.777a5cp-25, 0x1.1a62633145c07p-54),
                             pick<T>(-0x1.ee59dap-50, -0x1.f1976b7ed8fbcp-110)};

// sin(x + kQuarters pi / 2).
template <int kQuarters, class V, class T = Element<V>>
STEPPE_INLINE V shifted_sine(V x) {
  using Bits = Vec<std::make_unsigned_t<Element<Mask<V>>>>;
  const V marked = x * static_cast<T>(0.6366197723675814) + kRounder<T>;
  const V n = kRounder<T> - marked;
  V r = x;
#pragma GCC unroll 3
  for (const T part : kRightAngle<T>) r = fused(n, splat(part), r);
  const V z = r * r;
  const V sine = r + r * z * polynomial(z, Coefficients<T>::kSin);
  const V cosine = 1 + z * (z * polynomial(z, Coefficients<T>::kCos) - T{0.5});
  const Bits quarter = bits_as<Bits>(marked) + kQuarters;
  constexpr int kTop = 8 * sizeof(T) - 1;
  const V size = bits_as<Mask<V>>(quarter << kTop) < 0 ? cosine : sine;
  V result = bits_as<V>(bits_as<Bits>(size) ^ (quarter >> 1 << kTop));
  if constexpr (kQuarters == 0) result = x == 0 ? x : result;
  // For larger arguments those three terms lose digits, so the scalar function takes over.
  const Mask<V> is_far = magnitude(x) > pick<T>(0x1p19, 0x1p40);
  if (!any_lane(is_far)) return result;
  return one_by_one(
      is_far, result,
      [](double far) { return kQuarters == 0 ? __builtin_sin(far) : __builtin_cos(far); }, x);
}

template <class V, class T = Element<V>>
STEPPE_INLINE V atan2(V y, V x) {
  const V across = magnitude(x), up = magnitude(y), one = splat(T{1});
  const Mask<V> is_steep = up > across;
  V low = is_steep ? across : up, high = is_steep ? up : across;
  // Two infinities give the diagonal, and two zeros the x axis. `shrink` prevents an overflow.
  high = ((low == kInfinity<T>) | (high == 0)) ? one : high;
  low = low == kInfinity<T> ? one : low;
  const Mask<V> is_near_diagonal = low > high * static_cast<T>(0.41421356);
  const V shrink = high > 2 ? splat(T{0.5}) : one;
  const V t = (is_near_diagonal ? (low - high) * shrink : low) /
              (is_near_diagonal ? low * shrink + high * shrink : high);
  const V z = t * t;
  V rest = t + t * z * polynomial(z, Coefficients<T>::kAtan);
  V quarters = is_near_diagonal ? splat(T{0.5}) : V{};
  const Mask<V> is_left = bits_as<Mask<V>>(x) < 0;
  quarters = is_steep ? 1 - quarters : quarters;
  quarters = is_left ? 2 - quarters : quarters;
  rest = (is_steep ^ is_left) != 0 ? -rest : rest;
  const V angle = quarters * kRightAngle<T>[0] + (quarters * kRightAngle<T>[1] + rest);
  return across + up >= 0 ? with_sign_of(angle, y) : x + y;
}

}  // namespace
}  // namespace steppe::cpu
