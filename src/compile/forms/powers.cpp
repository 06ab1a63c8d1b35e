#include <cmath>

#include "compile/forms/forms.h"
#include "graph/prim.h"

namespace steppe::compile {
namespace {

using graph::Op;

// The error grows by half a unit in the last place for each factor.
constexpr double kLargestExponent = 16;

Tensor whole_power(const Tensor& base, int exponent) {
  if (exponent <= 1) return exponent == 1 ? base : prim::full_like(base, 1);
  const Tensor half = whole_power(base, exponent / 2);
  const Tensor even = prim::mul(half, half);
  return exponent % 2 == 0 ? even : prim::mul(even, base);
}

Tensor with_known_exponent(const Tensor& base, double exponent) {
  const double size = std::abs(exponent);
  const bool is_whole = size == std::floor(size);
  if (size > kLargestExponent || 2 * size != std::floor(2 * size)) return {};
  if (!is_float(base.dtype()) && exponent < 0) return {};
  // As their reciprocals, large numbers would pass the end of float16's range on the way.
  const Tensor wide =
      exponent < 0 && is_half(base.dtype()) ? prim::cast(base, DType::Float32) : base;
  Tensor power = whole_power(wide, static_cast<int>(size));
  if (!is_whole) power = prim::mul(power, prim::apply(Op::Sqrt, {wide}));
  if (exponent < 0) power = prim::div(prim::full_like(power, 1), power);
  return prim::cast(power, base.dtype());
}

// `exp` magnifies the rounding of its operand, which is therefore wider.
Tensor with_known_base(double base, const Tensor& exponent) {
  if (exponent.dtype() != DType::Float32 || !std::isfinite(base) || base <= 0 || base == 1)
    return {};
  const Tensor wide = prim::cast(exponent, DType::Float64);
  const Tensor scaled = prim::mul(wide, prim::full_like(wide, std::log(base)));
  return prim::cast(prim::apply(Op::Exp, {scaled}), exponent.dtype());
}

}  // namespace

Tensor multiply_out_power(const Tensor& power) {
  if (const auto exponent = graph::known_fill(power->inputs[1]))
    return with_known_exponent(power->inputs[0], *exponent);
  const auto base = graph::known_fill(power->inputs[0]);
  return base ? with_known_base(*base, power->inputs[1]) : Tensor();
}

}  // namespace steppe::compile
