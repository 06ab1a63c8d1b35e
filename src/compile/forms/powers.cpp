#include <algorithm>
#include <cmath>

#include "compile/forms/arranging.h"
#include "compile/forms/forms.h"
#include "graph/interpreter.h"
#include "graph/prim.h"
#include "graph/traverse.h"

namespace steppe::compile {
namespace {

using graph::Op;

// The error grows by half a unit in the last place for each factor.
constexpr double kLargestExponent = 16;
constexpr int kDeepestExponent = 8;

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
  // The power is taken before its reciprocal, and could overflow float16 on the way.
  Tensor wide = exponent < 0 && is_half(base.dtype()) ? prim::cast(base, DType::Float32) : base;
  if (!is_whole && size > 1) {
    // A fractional power of minus infinity equals that of infinity, but its square root would be
    // NaN.
    const Tensor infinity = prim::full_like(wide, HUGE_VAL);
    wide = prim::select(prim::equal(wide, prim::neg(infinity)), infinity, wide);
  }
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

bool needs_no_input(const Tensor& x, int depth = kDeepestExponent) {
  if (x->op == Op::Constant || x->op == Op::Iota) return true;
  return depth > 0 && (graph::is_elementwise(x->op) || graph::is_view(x->op)) &&
         std::ranges::all_of(x->inputs,
                             [&](const Tensor& input) { return needs_no_input(input, depth - 1); });
}

// As in `x[..., None] ** arange(n)`, and in its gradient.
Tensor with_known_exponents(const Tensor& base, const Tensor& exponents) {
  const int last = base.rank() - 1;
  const std::int64_t count = last < 0 ? 0 : base.shape()[last];
  if (exponents->op != Op::Broadcast || count < 2 || static_cast<double>(count) > kLargestExponent)
    return {};
  const Tensor distinct = unrepeated(exponents);
  if (distinct.size() != count || distinct.shape()[last] != count ||
      unrepeated(base).shape()[last] > 1 || !needs_no_input(distinct))
    return {};
  const graph::Array values = graph::interpret({{}, {prim::cast(distinct, DType::Float64)}}, {})[0];
  const Tensor column = prim::slice_axis(base, last, 0, 1);
  const Tensor x = prim::reshape(column, graph::part_of(base.shape(), 0, last));
  Tensors powers;
  for (std::int64_t i = 0; i < count; ++i) {
    const Tensor power = with_known_exponent(x, values.as<double>()[i]);
    if (!power) return {};
    powers.push_back(prim::reshape(power, column.shape()));
  }
  return prim::concat(powers, last);
}

}  // namespace

Tensor multiply_out_power(const Tensor& power) {
  if (const auto exponent = graph::known_fill(power->inputs[1]))
    return with_known_exponent(power->inputs[0], *exponent);
  const auto base = graph::known_fill(power->inputs[0]);
  return base ? with_known_base(*base, power->inputs[1])
              : with_known_exponents(power->inputs[0], power->inputs[1]);
}

}  // namespace steppe::compile
