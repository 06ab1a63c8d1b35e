// The part of math.h that compares, selects and works on bits.
#include "ops/common.h"
#include "steppe/math.h"
#include "steppe/reduction.h"

namespace steppe {

using namespace ops;

namespace {

Tensor compare(const char* op_name, Op op, const Operand& a, const Operand& b, bool swapped) {
  const OpName name(op_name);
  DType dtype = common_dtype(a, b);
  // A number outside the tensor's range still compares by its value.
  for (const Operand* operand : {&a, &b}) {
    if (is_integer(dtype) && operand->is_weak() && !operand->fits(dtype)) {
      dtype = promote_types(dtype, operand->dtype());
    }
  }
  if (!swapped) return binary(op, a, b, dtype);
  broadcast_shapes(a.shape(), b.shape());  // So that an error lists them as the user did.
  return binary(op, b, a, dtype);
}

Tensor logical(const char* op_name, Op op, const Operand& a, const Operand& b) {
  const OpName name(op_name);
  return binary(op, a, b, DType::Bool);
}

Tensor bitwise(const char* op_name, Op op, const Operand& a, const Operand& b) {
  const OpName name(op_name);
  DType dtype = common_dtype(a, b);
  if (is_float(dtype)) {
    fail<DTypeError>("needs integers or bool with a common dtype, not ", a.dtype(), " and ",
                     b.dtype());
  }
  if (dtype == DType::Bool && (op == Op::ShiftLeft || op == Op::ShiftRight)) dtype = DType::Int8;
  return binary(op, a, b, dtype);
}

Tensor everywhere(const Tensor& x, bool value) {
  return prim::full({DType::Bool, x.shape()}, value ? 1 : 0);
}

}  // namespace

Tensor equal(const Operand& a, const Operand& b) {
  return compare("equal", Op::Equal, a, b, false);
}

Tensor not_equal(const Operand& a, const Operand& b) {
  return compare("not_equal", Op::NotEqual, a, b, false);
}

Tensor less(const Operand& a, const Operand& b) { return compare("less", Op::Less, a, b, false); }

Tensor less_equal(const Operand& a, const Operand& b) {
  return compare("less_equal", Op::LessEqual, a, b, false);
}

Tensor greater(const Operand& a, const Operand& b) {
  return compare("greater", Op::Less, a, b, true);
}

Tensor greater_equal(const Operand& a, const Operand& b) {
  return compare("greater_equal", Op::LessEqual, a, b, true);
}

Tensor isclose(const Operand& a, const Operand& b, double rtol, double atol, bool equal_nan) {
  const OpName name("isclose");
  const DType dtype = result_type({a, b, 1.0});
  const Tensor p = a.as(dtype);
  const Tensor q = b.as(dtype);
  const Tensor close = equal(p, q) | (less_equal(abs(p - q), atol + rtol * abs(q)) & isfinite(q));
  return equal_nan ? close | (isnan(p) & isnan(q)) : close;
}

Tensor allclose(const Operand& a, const Operand& b, double rtol, double atol, bool equal_nan) {
  const OpName name("allclose");
  return all(isclose(a, b, rtol, atol, equal_nan));
}

Tensor isnan(const Tensor& x) {
  return is_float(x.dtype()) ? not_equal(x, x) : everywhere(x, false);
}

Tensor isinf(const Tensor& x) {
  return is_float(x.dtype()) ? equal(abs(x), kInfinity) : everywhere(x, false);
}

Tensor isposinf(const Tensor& x) { return isinf(x) & greater(x, 0); }

Tensor isneginf(const Tensor& x) { return isinf(x) & less(x, 0); }

Tensor isfinite(const Tensor& x) {
  return is_float(x.dtype()) ? less(abs(x), kInfinity) : everywhere(x, true);
}

Tensor nan_to_num(const Tensor& x, const Operand& nan, const std::optional<Operand>& posinf,
                  const std::optional<Operand>& neginf) {
  const OpName name("nan_to_num");
  const DType dtype = x.dtype();
  if (!is_float(dtype)) return x;
  const double largest = largest_finite(dtype);
  Tensor result = where(isnan(x), nan.as(dtype), x);
  result = where(equal(x, kInfinity), posinf.value_or(largest).as(dtype), result);
  return where(equal(x, -kInfinity), neginf.value_or(-largest).as(dtype), result);
}

Tensor where(const Tensor& condition, const Operand& if_true, const Operand& if_false) {
  const OpName name("where");
  const DType dtype = common_dtype(if_true, if_false);
  const Shape shape =
      broadcast_shapes(condition.shape(), broadcast_shapes(if_true.shape(), if_false.shape()));
  return prim::select(prim::broadcast(astype(condition, DType::Bool), shape),
                      prim::broadcast(if_true.as(dtype), shape),
                      prim::broadcast(if_false.as(dtype), shape));
}

Tensor select(const Tensors& conditions, const std::vector<Operand>& choices,
              const Operand& otherwise) {
  const OpName name("select");
  if (conditions.empty() || conditions.size() != choices.size()) {
    fail<ValueError>("needs one choice for each of at least one condition, but got ",
                     conditions.size(), " conditions and ", choices.size(), " choices");
  }
  const DType dtype = result_type(joined(choices, {otherwise}));
  Tensor chosen = otherwise.as(dtype);
  for (std::size_t i = choices.size(); i-- > 0;) {
    chosen = where(conditions[i], choices[i].as(dtype), chosen);
  }
  return chosen;
}

Tensor logical_not(const Tensor& x) { return invert(astype(x, DType::Bool)); }

Tensor logical_and(const Operand& a, const Operand& b) {
  return logical("logical_and", Op::And, a, b);
}

Tensor logical_or(const Operand& a, const Operand& b) {
  return logical("logical_or", Op::Or, a, b);
}

Tensor logical_xor(const Operand& a, const Operand& b) {
  return logical("logical_xor", Op::Xor, a, b);
}

Tensor invert(const Tensor& x) {
  const OpName name("invert");
  if (is_float(x.dtype())) fail<DTypeError>("needs integers or bool, not ", x.dtype());
  return prim::apply(Op::Not, {x});
}

Tensor bitwise_and(const Operand& a, const Operand& b) {
  return bitwise("bitwise_and", Op::And, a, b);
}

Tensor bitwise_or(const Operand& a, const Operand& b) {
  return bitwise("bitwise_or", Op::Or, a, b);
}

Tensor bitwise_xor(const Operand& a, const Operand& b) {
  return bitwise("bitwise_xor", Op::Xor, a, b);
}

Tensor left_shift(const Operand& a, const Operand& b) {
  return bitwise("left_shift", Op::ShiftLeft, a, b);
}

Tensor right_shift(const Operand& a, const Operand& b) {
  return bitwise("right_shift", Op::ShiftRight, a, b);
}

}  // namespace steppe
