// The special functions. Those of the gamma and Bessel families take float64 only, and leave
// arguments that are rare, such as negative ones, to the scalar functions.
#pragma once

#include "cpu/simd/powers.h"
#include "graph/numerics/special.h"

namespace steppe::cpu {
namespace {

namespace numerics = graph::numerics;

template <class V, class T = Element<V>>
STEPPE_INLINE V erfc(V x) {
  const V size = at_most(splat(pick<T>(10, 28)), magnitude(x));
  const V square = rounded(size * size);
  const auto [n, rest, power] = exp_parts(-square);
  // The last term gives back what rounding took from the square.
  const V bell = 1 + (rest - (1 + rest) * fused(size, size, -square));
  const V ratio =
      polynomial((size - 4) / (size + 4), Coefficients<T>::kErfcWhole) / (size + T{0.5});
  const V far = scale(bell * ratio, n);
  const V near = (1 - x) - x * polynomial(square, Coefficients<T>::kErf);
  return size < T{0.5} ? near : x < 0 ? 2 - far : far;
}

template <class V, class T = Element<V>>
STEPPE_INLINE V erfinv(V x) {
  const V gap = (1 - x) * (1 + x), w = -log_of_normal(gap);
  const V near = x * polynomial(w - 3, Coefficients<T>::kErfinv);
  const Mask<V> is_near = gap > static_cast<T>(0.0024787521766663585);  // exp(-6)
  if (!any_lane(~is_near)) return near;
  const V far = x * polynomial(square_root(w) - 4, Coefficients<T>::kErfinvFar);
  return is_near ? near : gap > 0 ? far : gap == 0 ? x * kInfinity<T> : splat(kNan<T>);
}

STEPPE_INLINE Mask<Doubles> is_outside(Doubles x, double low, double high) {
  return ~((x > low) & (x < high));
}

// Below 8 it steps to within 1/2 of 2, where the function keeps its digits around its zeros.
STEPPE_INLINE Doubles lgamma_of_positive(Doubles x) {
  const Doubles whole = round_to_even(x), t = x - whole;
  Doubles product = whole == 0 ? x * (x + 1) : whole == 1 ? x : splat(1.0);
#pragma GCC unroll 6
  for (int k = 2; k < 8; ++k) product *= whole > k ? t + k : splat(1.0);
  const Doubles logarithm = log_of_normal(x < 8 ? product : x), inverse = 1 / x;
  const Doubles near =
      t * polynomial(t, Coefficients<double>::kLgamma) + (whole < 2 ? -logarithm : logarithm);
  const Doubles rest = inverse * polynomial(inverse * inverse, Coefficients<double>::kStirling);
  // The constant is log(2 pi) / 2 - 1/2.
  return x < 8 ? near : (x - 0.5) * (logarithm - 1) + (0.41893853320467274 + rest);
}

STEPPE_INLINE Doubles lgamma(Doubles x) {
  const Doubles result = lgamma_of_positive(x);
  const Mask<Doubles> is_rare = is_outside(x, 1e-300, 1e300);
  return any_lane(is_rare) ? one_by_one(is_rare, result, numerics::lgamma, x) : result;
}

// The Bernoulli numbers B2, B4, ..., each over its index.
inline constexpr double kBernoulli[] = {1.0 / 12,  -1.0 / 120,     1.0 / 252, -1.0 / 240,
                                        1.0 / 132, -691.0 / 32760, 1.0 / 12,  -3617.0 / 8160};

// Ten steps up, whose terms make one fraction, and then the asymptotic series.
STEPPE_INLINE Doubles digamma_of_positive(Doubles x) {
  Doubles above{}, below = splat(1.0);
#pragma GCC unroll 10
  for (int k = 0; k < 10; ++k) {
    above = above * (x + k) + below;
    below *= x + k;
  }
  const Doubles y = x < 10 ? x + 10 : x, inverse = 1 / y, z = inverse * inverse;
  Doubles series{};
#pragma GCC unroll 8
  for (int i = 7; i >= 0; --i) series = (series + kBernoulli[i]) * z;
  return (log_of_normal(y) - (x < 10 ? above / below : Doubles{})) - (inverse / 2 + series);
}

// For whole orders from 1 to 7: a sum of powers, whose tail is that of Euler and Maclaurin.
STEPPE_INLINE Doubles polygamma_of_positive(Doubles order, Doubles x) {
  const Doubles one = splat(1.0);
  const Mask<Doubles> bits = bits_as<Mask<Doubles>>(order + kRounder<double>);
  const auto to_the_order = [&](Doubles v) {
    const Doubles square = v * v;
    return ((bits & 1) != 0 ? v : one) * ((bits & 2) != 0 ? square : one) *
           ((bits & 4) != 0 ? square * square : one);
  };
  constexpr int kSteps = 14;
  const Doubles inverse = 1 / (x + kSteps), z = inverse * inverse;
  Doubles series{}, factorial = one;
#pragma GCC unroll 8
  for (int i = 7; i >= 0; --i) {
    const Doubles growth =
        (order + (2 * i + 2)) * (order + (2 * i + 3)) * (1.0 / ((2 * i + 2) * (2 * i + 3)));
    series = (series * growth + kBernoulli[i]) * z;
    factorial *= order > i ? splat(i + 1.0) : one;
  }
  Doubles sum = to_the_order(inverse) * (1 / order + inverse / 2 + (order + 1) * series);
  for (int k = kSteps - 1; k >= 0; --k) {
    const Doubles term = 1 / (x + k);
    sum += to_the_order(term) * term;
  }
  return ((bits & 1) != 0 ? sum : -sum) * factorial;
}

STEPPE_INLINE Doubles polygamma(Doubles order, Doubles x) {
  Doubles result = digamma_of_positive(x);
  if (any_lane(order != 0)) result = order == 0 ? result : polygamma_of_positive(order, x);
  const Mask<Doubles> is_rare =
      is_outside(x, 1e-30, 1e30) | is_outside(order, -1, 8) | (round_to_even(order) != order);
  return any_lane(is_rare) ? one_by_one(is_rare, result, numerics::polygamma, order, x) : result;
}

// The power series up to 20, and the asymptotic one from there on.
template <int kOrder>
STEPPE_INLINE Doubles scaled_bessel(Doubles x) {
  const Doubles size = magnitude(x), square = size * size / 4, inverse = 1 / size;
  Doubles near = splat(1.0), far = near;
#pragma GCC unroll 36
  for (int k = 36; k > 0; --k) near = 1 + near * (square * (1.0 / (k * (k + kOrder))));
  near *= exp(-size) * (kOrder == 0 ? splat(1.0) : size / 2);
  if (any_lane(size > 20)) {
#pragma GCC unroll 24
    for (int k = 24; k > 0; --k)
      far = 1 + far * (inverse * (((2 * k - 1) * (2 * k - 1) - 4 * kOrder) / (8.0 * k)));
    near = size > 20 ? far * 0.3989422804014327 / square_root(size) : near;
  }
  return kOrder == 0 ? near : with_sign_of(near, x);
}

// A factor of the incomplete gamma function, and the slope of its logarithm in `a`.
struct GammaFactor {
  Doubles value, slope;
};

inline constexpr double kNegligible = 0x1p-54;

// The sum of x^k / (a (a + 1) ... (a + k)), in the lanes that are `open`.
STEPPE_INLINE GammaFactor gamma_series(Doubles a, Doubles x, Mask<Doubles> open) {
  Doubles term = 1 / a, harmonic = term, sum = term, weighted = term * term;
  for (Doubles next = a + 1; any_lane(open); next += 1) {
    const Doubles inverse = 1 / next;
    term = open ? term * (x * inverse) : Doubles{};
    harmonic += inverse;
    sum += term;
    weighted += term * harmonic;
    open &= term > sum * kNegligible;
  }
  return {sum, -weighted / sum};
}

// Legendre's continued fraction for the upper function, by Lentz's method.
STEPPE_INLINE GammaFactor gamma_fraction(Doubles a, Doubles x, Mask<Doubles> open) {
  Doubles b = x + 1 - a, d = 1 / b, c{};
  // Here c and d are reciprocals, and their slopes those of their logarithms.
  Doubles d_slope = d, c_slope{};
  GammaFactor factor{d, d};
  for (double i = 1; any_lane(open); ++i) {
    const Doubles above = i * (a - i);
    b += 2;
    const Doubles next_d = 1 / (b + above * d), whole_c = b + above * c, next_c = 1 / whole_c;
    d_slope = (1 - d * (i + above * d_slope)) * next_d;
    c_slope = (1 - c * (i + above * c_slope)) * next_c;
    d = next_d;
    c = next_c;
    factor.value *= open ? d * whole_c : splat(1.0);
    factor.slope += open ? d_slope - c_slope : Doubles{};
    open &= magnitude(d * whole_c - 1) + magnitude(d_slope - c_slope) > 8 * kNegligible;
  }
  return factor;
}

template <bool kSlope>
STEPPE_INLINE Doubles gammainc(Doubles a, Doubles x) {
  const Mask<Doubles> is_rare = is_outside(a, 1e-30, 1e3) | is_outside(x, 1e-300, 1e30);
  const Mask<Doubles> is_low = x < a + 1;
  const GammaFactor lower = gamma_series(a, x, is_low & ~is_rare);
  const GammaFactor upper = gamma_fraction(a, x, ~(is_low | is_rare));
  const Doubles logarithm = log_of_normal(x);
  Doubles result =
      exp(a * logarithm - x - lgamma_of_positive(a)) * (is_low ? lower.value : -upper.value);
  if constexpr (kSlope) {
    result *= logarithm - digamma_of_positive(a) + (is_low ? lower.slope : upper.slope);
  } else {
    result = is_low ? at_most(splat(1.0), result) : 1 + result;
  }
  if (!any_lane(is_rare)) return result;
  return one_by_one(is_rare, result, kSlope ? numerics::gammainc_slope : numerics::gammainc, a, x);
}

}  // namespace
}  // namespace steppe::cpu
