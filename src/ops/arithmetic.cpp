// The exact part of math.h: arithmetic and rounding.
#include <cmath>

#include "ops/common.h"
#include "steppe/math.h"

namespace steppe {

using namespace ops;

namespace {

Tensor promoted(const char* op_name, Op op, const Operand& a, const Operand& b) {
  const OpName name(op_name);
  return binary(op, a, b, common_dtype(a, b));
}

// An extremum in which a NaN gives way to the other operand.
Tensor past_nan(const char* op_name, Op op, const Operand& a, const Operand& b) {
  const OpName name(op_name);
  const DType dtype = common_dtype(a, b);
  const Tensor p = a.as(dtype);
  const Tensor q = b.as(dtype);
  return binary(op, where(isnan(p), q, p), where(isnan(q), p, q), dtype);
}

// Where NumPy has no loop for bool, it uses int8.
DType numeric_dtype(const Operand& a, const Operand& b) {
  const DType dtype = common_dtype(a, b);
  return dtype == DType::Bool ? DType::Int8 : dtype;
}

DType quotient_dtype(const Operand& a, const Operand& b) {
  const DType dtype = common_dtype(a, b);
  return is_float(dtype) ? dtype : DType::Float64;
}

void refuse_bool(DType dtype, const char* instead) {
  if (dtype == DType::Bool) fail<DTypeError>("bool is not allowed: use ", instead);
}

}  // namespace

Tensor astype(const Tensor& x, DType dtype) {
  return x.dtype() == dtype ? x : prim::cast(x, dtype);
}

Tensor negative(const Tensor& x) {
  const OpName name("negative");
  refuse_bool(x.dtype(), "logical_not");
  return prim::neg(x);
}

Tensor abs(const Tensor& x) { return x.dtype() == DType::Bool ? x : prim::apply(Op::Abs, {x}); }

Tensor sign(const Tensor& x) {
  const OpName name("sign");
  refuse_bool(x.dtype(), "astype first");
  return prim::apply(Op::Sign, {x});
}

Tensor square(const Tensor& x) {
  const Tensor number = astype(x, numeric_dtype(x, x));
  return prim::mul(number, number);
}

Tensor floor(const Tensor& x) { return is_float(x.dtype()) ? prim::apply(Op::Floor, {x}) : x; }

Tensor ceil(const Tensor& x) { return is_float(x.dtype()) ? -floor(-x) : x; }

Tensor trunc(const Tensor& x) {
  return is_float(x.dtype()) ? where(less(x, 0), ceil(x), floor(x)) : x;
}

Tensor round(const Tensor& x, int decimals) {
  if (!is_float(x.dtype()) && decimals >= 0) return x;
  if (decimals == 0) return prim::apply(Op::Round, {x});
  const double scale = std::pow(10.0, std::abs(static_cast<double>(decimals)));
  const Tensor wide = widened(x);
  const Tensor rounded = decimals > 0 ? round(wide * scale) / scale : round(wide / scale) * scale;
  return astype(rounded, x.dtype());
}

Tensor add(const Operand& a, const Operand& b) { return promoted("add", Op::Add, a, b); }

Tensor subtract(const Operand& a, const Operand& b) {
  const OpName name("subtract");
  const DType dtype = common_dtype(a, b);
  refuse_bool(dtype, "logical_xor");
  return binary(Op::Sub, a, b, dtype);
}

Tensor multiply(const Operand& a, const Operand& b) { return promoted("multiply", Op::Mul, a, b); }

Tensor divide(const Operand& a, const Operand& b) {
  const OpName name("divide");
  return binary(Op::Div, a, b, quotient_dtype(a, b));
}

Tensor divide_no_nan(const Operand& a, const Operand& b) {
  const OpName name("divide_no_nan");
  const Tensor divisor = b.as(quotient_dtype(a, b));
  const Tensor zero = equal(divisor, 0);
  return where(zero, 0, a.as(divisor.dtype()) / where(zero, 1, divisor));
}

Tensor floor_divide(const Operand& a, const Operand& b) {
  const OpName name("floor_divide");
  return binary(Op::FloorDiv, a, b, numeric_dtype(a, b));
}

Tensor remainder(const Operand& a, const Operand& b) {
  const OpName name("remainder");
  return binary(Op::Mod, a, b, numeric_dtype(a, b));
}

Tensor fmod(const Operand& a, const Operand& b) {
  const OpName name("fmod");
  const DType dtype = numeric_dtype(a, b);
  const Tensor p = a.as(dtype);
  const Tensor q = b.as(dtype);
  if (is_float(dtype)) return copysign(copysign(p, 1) % copysign(q, 1), p);
  const Tensor floored = p % q;
  return where(not_equal(floored, 0) & (less(p, 0) ^ less(q, 0)), floored - q, floored);
}

Tensor power(const Operand& base, const Operand& exponent) {
  const OpName name("power");
  const DType dtype = numeric_dtype(base, exponent);
  if (const std::optional<double> known = exponent.number()) {
    if (*known < 0 && !is_float(dtype)) {
      fail<ValueError>("an integer (", dtype, ") cannot be raised to the negative power ", *known);
    }
    Tensor x = base.as(dtype);
    if (*known == 1) return unchanged(x);
    if (*known == 2) return x * x;
    if (*known == 3) return x * x * x;
    if (*known == 0.5) return sqrt(x);
    if (*known == -1) return 1 / x;
  }
  return binary(Op::Pow, base, exponent, dtype);
}

Tensor maximum(const Operand& a, const Operand& b) { return promoted("maximum", Op::Max, a, b); }

Tensor minimum(const Operand& a, const Operand& b) { return promoted("minimum", Op::Min, a, b); }

Tensor fmax(const Operand& a, const Operand& b) { return past_nan("fmax", Op::Max, a, b); }

Tensor fmin(const Operand& a, const Operand& b) { return past_nan("fmin", Op::Min, a, b); }

Tensor heaviside(const Operand& x, const Operand& at_zero) {
  const OpName name("heaviside");
  const DType dtype = float_result(x, at_zero);
  const Tensor value = x.as(dtype);
  return where(equal(value, 0), at_zero.as(dtype), maximum(sign(value), 0));
}

Tensor clip(const Operand& x, const std::optional<Operand>& low,
            const std::optional<Operand>& high) {
  const OpName name("clip");
  const DType dtype = result_type({x, low.value_or(false), high.value_or(false)});
  // As in NumPy, a number beyond the end of an integer dtype's range is no bound at all.
  const auto binds = [&](const std::optional<Operand>& bound, double side) {
    return bound &&
           !(is_integer(dtype) && bound->number().value_or(0) * side > 0 && !bound->fits(dtype));
  };
  Tensor clipped = x.as(dtype);
  if (binds(low, -1)) clipped = binary(Op::Max, clipped, *low, dtype);
  if (binds(high, 1)) clipped = binary(Op::Min, clipped, *high, dtype);
  return low || high ? clipped : unchanged(clipped);
}

}  // namespace steppe
