// The part of math.h that gives floats: roots, exponentials, logarithms and trigonometry.
#include <numbers>

#include "ops/common.h"
#include "steppe/creation.h"
#include "steppe/math.h"
#include "steppe/tape.h"

namespace steppe {

using namespace ops;

namespace {

using std::numbers::ln2;

// Beyond this, x * x + 1 rounds to x * x even in float64.
constexpr double kHuge = 0x1p28;

Tensor unary(Op op, const Tensor& x) { return prim::apply(op, {as_float(x)}); }

// Evaluates a formula of several steps with one rounding to a 16-bit float, at the end.
Tensor in_wide_floats(const Tensor& x, Tensor (*formula)(const Tensor&)) {
  return astype(formula(widened(x)), float_dtype(x.dtype()));
}

// `near(x)` up to kHuge and log(2x) beyond it, with no overflow in the branch not taken.
Tensor with_logarithmic_tail(const Tensor& x, Tensor (*near)(const Tensor&)) {
  const Tensor huge = greater(x, kHuge);
  return where(huge, log(where(huge, x, 1)) + ln2, near(where(huge, 2, x)));
}

// Extends `positive_half` to an odd function. Unlike sign and abs, this has a slope at 0.
Tensor odd(const Tensor& x, Tensor (*positive_half)(const Tensor&)) {
  const Tensor wide = widened(x);
  const Tensor below = less(wide, 0);
  const Tensor y = positive_half(where(below, -wide, wide));
  return astype(where(below, -y, y), float_dtype(x.dtype()));
}

}  // namespace

Tensor sqrt(const Tensor& x) { return unary(Op::Sqrt, x); }
Tensor exp(const Tensor& x) { return unary(Op::Exp, x); }
Tensor expm1(const Tensor& x) { return unary(Op::Expm1, x); }
Tensor log(const Tensor& x) { return unary(Op::Log, x); }
Tensor log1p(const Tensor& x) { return unary(Op::Log1p, x); }
Tensor erf(const Tensor& x) { return unary(Op::Erf, x); }
Tensor sin(const Tensor& x) { return unary(Op::Sin, x); }
Tensor cos(const Tensor& x) { return unary(Op::Cos, x); }
Tensor tanh(const Tensor& x) { return unary(Op::Tanh, x); }

Tensor reciprocal(const Tensor& x) { return 1 / as_float(x); }
Tensor rsqrt(const Tensor& x) { return 1 / sqrt(x); }
Tensor exp2(const Tensor& x) { return power(2, as_float(x)); }
Tensor arctan(const Tensor& x) { return arctan2(as_float(x), 1); }

Tensor fabs(const Tensor& x) { return abs(as_float(x)); }
Tensor angle(const Tensor& x) { return arctan2(0, as_float(x)); }

Tensor deg2rad(const Tensor& x) {
  return in_wide_floats(x, [](const Tensor& v) { return v * (std::numbers::pi / 180); });
}

Tensor rad2deg(const Tensor& x) {
  return in_wide_floats(x, [](const Tensor& v) { return v * (180 / std::numbers::pi); });
}

Tensor cbrt(const Tensor& x) {
  return in_wide_floats(x, [](const Tensor& v) {
    const Tensor magnitude = copysign(v, 1);
    const Tensor rough = power(magnitude, 1.0 / 3);
    // One Newton step makes up for the rounding of a third.
    const Tensor error = (magnitude / square(rough) - rough) / 3;
    return copysign(rough + stop_gradient(where(isfinite(error), error, 0)), v);
  });
}

Tensor sinc(const Tensor& x) {
  const Tensor turn = widened(astype(x, result_type({x, 1.0}))) * std::numbers::pi;
  // Near 0 the quotient's gradient would cancel, so the Taylor series serves there.
  const Tensor near = less(abs(turn), 0.25);
  const Tensor squared = square(where(near, turn, 0));
  Tensor series = 1 - squared / 110;
  for (const int divisor : {72, 42, 20, 6}) series = 1 - squared / divisor * series;
  const Tensor far = where(near, 1, turn);
  return astype(where(near, series, sin(far) / far), result_type({x, 1.0}));
}

Tensor log2(const Tensor& x) {
  return in_wide_floats(x, [](const Tensor& v) { return log(v) / ln2; });
}

Tensor log10(const Tensor& x) {
  return in_wide_floats(x, [](const Tensor& v) { return log(v) / std::numbers::ln10; });
}

Tensor tan(const Tensor& x) {
  return in_wide_floats(x, [](const Tensor& v) { return sin(v) / cos(v); });
}

Tensor arcsin(const Tensor& x) {
  return in_wide_floats(x, [](const Tensor& v) { return arctan2(v, sqrt((1 - v) * (1 + v))); });
}

Tensor arccos(const Tensor& x) {
  return in_wide_floats(x, [](const Tensor& v) { return arctan2(sqrt((1 - v) * (1 + v)), v); });
}

// Halving the argument keeps the exponentials finite wherever the result is.
Tensor sinh(const Tensor& x) {
  return in_wide_floats(x, [](const Tensor& v) {
    const Tensor up = expm1(v * 0.5);
    const Tensor down = expm1(v * -0.5);
    return (up - down) * ((up + down) * 0.5 + 1);
  });
}

Tensor cosh(const Tensor& x) {
  return in_wide_floats(x, [](const Tensor& v) {
    const Tensor up = exp(v * 0.5);
    const Tensor down = exp(v * -0.5);
    return up * 0.5 * up + down * 0.5 * down;
  });
}

Tensor arcsinh(const Tensor& x) {
  return odd(x, [](const Tensor& positive) {
    return with_logarithmic_tail(
        positive, [](const Tensor& v) { return log1p(v + v * v / (1 + sqrt(1 + v * v))); });
  });
}

Tensor arccosh(const Tensor& x) {
  return in_wide_floats(x, [](const Tensor& wide) {
    return with_logarithmic_tail(
        wide, [](const Tensor& v) { return log1p(v - 1 + sqrt(v - 1) * sqrt(v + 1)); });
  });
}

Tensor arctanh(const Tensor& x) {
  return in_wide_floats(x, [](const Tensor& v) { return (log1p(v) - log1p(-v)) * 0.5; });
}

Tensor arctan2(const Operand& y, const Operand& x) {
  const OpName name("arctan2");
  return binary(Op::Atan2, y, x, float_result(y, x));
}

Tensor hypot(const Operand& a, const Operand& b) {
  const OpName name("hypot");
  const DType dtype = float_result(a, b);
  const Tensor p = abs(widened(a.as(dtype)));
  const Tensor q = abs(widened(b.as(dtype)));
  const Tensor larger = maximum(p, q);
  // Powers of two keep the squares within range, and cost no division.
  const bool is_double = p.dtype() == DType::Float64;
  const double limit = is_double ? 0x1p400 : 0x1p40, step = is_double ? 0x1p600 : 0x1p86;
  const auto factor = [&](double if_large) {
    const Tensor otherwise = where(less(larger, 1 / limit), 1 / if_large, ones_like(p));
    return where(greater(larger, limit), if_large, otherwise);
  };
  const Tensor scale = factor(1 / step);
  const Tensor length = sqrt_flat_at_zero(square(p * scale) + square(q * scale)) * factor(step);
  return astype(where(isinf(p) | isinf(q), kInfinity, length), dtype);
}

Tensor logaddexp(const Operand& a, const Operand& b) {
  const OpName name("logaddexp");
  const DType dtype = float_result(a, b);
  const Tensor p = a.as(dtype);
  const Tensor q = b.as(dtype);
  // Selecting, unlike max and abs, leaves every derivative right at a tie.
  const Tensor first = greater(p, q);
  const Tensor larger = where(first, p, q);
  const Tensor gap = where(equal(p, q) & isinf(p), 0, where(first, q, p) - larger);
  return larger + log1p(exp(gap));
}

Tensor logaddexp2(const Operand& a, const Operand& b) {
  const OpName name("logaddexp2");
  const DType dtype = float_result(a, b);
  return astype(logaddexp(widened(a.as(dtype)) * ln2, widened(b.as(dtype)) * ln2) / ln2, dtype);
}

Tensor float_power(const Operand& base, const Operand& exponent) {
  const OpName name("float_power");
  return power(base.as(DType::Float64), exponent.as(DType::Float64));
}

}  // namespace steppe
