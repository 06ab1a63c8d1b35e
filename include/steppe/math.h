// Element-wise functions, with NumPy's names, broadcasting and promotion.
#pragma once

#include <optional>
#include <vector>

#include "steppe/operand.h"

namespace steppe {

// Gives `x` itself if it has that dtype.
Tensor astype(const Tensor& x, DType dtype);
// The same little-endian bytes as another dtype. If the sizes differ, so does the last length.
Tensor view(const Tensor& x, DType dtype);

// These keep the dtype.
Tensor negative(const Tensor& x);
Tensor abs(const Tensor& x);
Tensor sign(const Tensor& x);
Tensor square(const Tensor& x);
Tensor floor(const Tensor& x);
Tensor ceil(const Tensor& x);
Tensor trunc(const Tensor& x);
// Halves go to the nearest even.
Tensor round(const Tensor& x, int decimals = 0);

// These take an integer as the narrowest float that holds it.
Tensor reciprocal(const Tensor& x);
Tensor fabs(const Tensor& x);
Tensor cbrt(const Tensor& x);
Tensor sqrt(const Tensor& x);
Tensor rsqrt(const Tensor& x);
Tensor exp(const Tensor& x);
Tensor exp2(const Tensor& x);
Tensor expm1(const Tensor& x);
Tensor log(const Tensor& x);
Tensor log2(const Tensor& x);
Tensor log10(const Tensor& x);
Tensor log1p(const Tensor& x);
Tensor erf(const Tensor& x);
Tensor sin(const Tensor& x);
Tensor cos(const Tensor& x);
Tensor tan(const Tensor& x);
Tensor arcsin(const Tensor& x);
Tensor arccos(const Tensor& x);
Tensor arctan(const Tensor& x);
Tensor sinh(const Tensor& x);
Tensor cosh(const Tensor& x);
Tensor tanh(const Tensor& x);
Tensor arcsinh(const Tensor& x);
Tensor arccosh(const Tensor& x);
Tensor arctanh(const Tensor& x);
Tensor deg2rad(const Tensor& x);
Tensor rad2deg(const Tensor& x);
// 0, or pi where the sign bit is set.
Tensor angle(const Tensor& x);
Tensor arctan2(const Operand& y, const Operand& x);
Tensor hypot(const Operand& a, const Operand& b);
Tensor logaddexp(const Operand& a, const Operand& b);
Tensor logaddexp2(const Operand& a, const Operand& b);
Tensor heaviside(const Operand& x, const Operand& at_zero);
Tensor copysign(const Operand& magnitude, const Operand& sign);
// No gradient flows.
Tensor nextafter(const Operand& from, const Operand& towards);
// `x` times 2 to an integer power.
Tensor ldexp(const Tensor& x, const Tensor& exponent);

// sin(pi x) / (pi x). Integers give float64.
Tensor sinc(const Tensor& x);

Tensor add(const Operand& a, const Operand& b);
Tensor subtract(const Operand& a, const Operand& b);
Tensor multiply(const Operand& a, const Operand& b);
// Integers divide as float64.
Tensor divide(const Operand& a, const Operand& b);
// 0 where `b` is 0, with zero gradients there.
Tensor divide_no_nan(const Operand& a, const Operand& b);
Tensor floor_divide(const Operand& a, const Operand& b);
// Has the sign of `b`.
Tensor remainder(const Operand& a, const Operand& b);
// Has the sign of `a`.
Tensor fmod(const Operand& a, const Operand& b);
Tensor gcd(const Operand& a, const Operand& b);
Tensor lcm(const Operand& a, const Operand& b);
Tensor power(const Operand& base, const Operand& exponent);
// In float64.
Tensor float_power(const Operand& base, const Operand& exponent);
// NaN passes on, and a tie shares the gradient equally.
Tensor maximum(const Operand& a, const Operand& b);
Tensor minimum(const Operand& a, const Operand& b);
// NaN only where both are.
Tensor fmax(const Operand& a, const Operand& b);
Tensor fmin(const Operand& a, const Operand& b);
Tensor clip(const Operand& x, const std::optional<Operand>& low,
            const std::optional<Operand>& high);

// Comparisons have no operators: `if (a < b)` would ask only whether the result is empty.
Tensor equal(const Operand& a, const Operand& b);
Tensor not_equal(const Operand& a, const Operand& b);
Tensor less(const Operand& a, const Operand& b);
Tensor less_equal(const Operand& a, const Operand& b);
Tensor greater(const Operand& a, const Operand& b);
Tensor greater_equal(const Operand& a, const Operand& b);
Tensor isclose(const Operand& a, const Operand& b, double rtol = 1e-5, double atol = 1e-8,
               bool equal_nan = false);
Tensor allclose(const Operand& a, const Operand& b, double rtol = 1e-5, double atol = 1e-8,
                bool equal_nan = false);
Tensor signbit(const Tensor& x);
Tensor isnan(const Tensor& x);
Tensor isinf(const Tensor& x);
Tensor isposinf(const Tensor& x);
Tensor isneginf(const Tensor& x);
Tensor isfinite(const Tensor& x);
// Infinities become the dtype's largest finite values unless others are given.
Tensor nan_to_num(const Tensor& x, const Operand& nan = 0,
                  const std::optional<Operand>& posinf = {},
                  const std::optional<Operand>& neginf = {});
Tensor where(const Tensor& condition, const Operand& if_true, const Operand& if_false);
// The choice of the first condition that holds.
Tensor select(const Tensors& conditions, const std::vector<Operand>& choices,
              const Operand& otherwise = 0);

Tensor logical_not(const Tensor& x);
Tensor logical_and(const Operand& a, const Operand& b);
Tensor logical_or(const Operand& a, const Operand& b);
Tensor logical_xor(const Operand& a, const Operand& b);
Tensor invert(const Tensor& x);
Tensor bitwise_and(const Operand& a, const Operand& b);
Tensor bitwise_or(const Operand& a, const Operand& b);
Tensor bitwise_xor(const Operand& a, const Operand& b);
Tensor left_shift(const Operand& a, const Operand& b);
Tensor right_shift(const Operand& a, const Operand& b);

inline Tensor operator-(const Tensor& x) { return negative(x); }
inline Tensor operator~(const Tensor& x) { return invert(x); }
inline Tensor operator+(const Operand& a, const Operand& b) { return add(a, b); }
inline Tensor operator-(const Operand& a, const Operand& b) { return subtract(a, b); }
inline Tensor operator*(const Operand& a, const Operand& b) { return multiply(a, b); }
inline Tensor operator/(const Operand& a, const Operand& b) { return divide(a, b); }
inline Tensor operator%(const Operand& a, const Operand& b) { return remainder(a, b); }
inline Tensor operator&(const Operand& a, const Operand& b) { return bitwise_and(a, b); }
inline Tensor operator|(const Operand& a, const Operand& b) { return bitwise_or(a, b); }
inline Tensor operator^(const Operand& a, const Operand& b) { return bitwise_xor(a, b); }

}  // namespace steppe
