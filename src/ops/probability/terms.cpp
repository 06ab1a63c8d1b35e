#include "ops/probability/terms.h"

#include "steppe/math.h"
#include "steppe/special.h"

namespace steppe::ops {
namespace {

// The limit of log(x^power) as x falls to 0.
Tensor log_power_limit(const Tensor& power) {
  const Tensor zero = prim::full_like(power, 0);
  return where(greater(power, 0), -kInfinity, where(less(power, 0), kInfinity, zero));
}

}  // namespace

DType density_dtype(const std::vector<Operand>& operands) {
  std::optional<DType> dtype;
  for (const Operand& operand : operands) {
    if (operand.is_weak() || !is_float(operand.dtype())) continue;
    dtype = promote_types(dtype.value_or(DType::Float32), operand.dtype());
  }
  return dtype.value_or(DType::Float64);
}

Tensor divide_repeated(const Tensor& x, const Tensor& divisor) {
  return divisor.size() < x.size() ? x * (1 / divisor) : x / divisor;
}

Tensor only_if(const Tensor& valid, const Tensor& value) {
  return value + where(valid, prim::full({value.dtype(), {}}, 0), kNotANumber);
}

Tensor finite_shape(const Tensor& parameter) {
  // The distance from the limit falls as 1 / parameter. A larger value would make the quotients by
  // it underflow in float32.
  const double huge = parameter.dtype() == DType::Float64 ? 1e40 : 1e20;
  return where(equal(parameter, kInfinity), huge, parameter);
}

Tensor log_power(const Tensor& x, const Tensor& power, const Tensor& at_zero) {
  return where(at_zero, log_power_limit(power), power * log(where(at_zero, 1, x)));
}

Tensor log_power_of_rest(const Tensor& x, const Tensor& power, const Tensor& at_one) {
  return where(at_one, log_power_limit(power), power * log1p(-where(at_one, 0, x)));
}

Tensor log_gamma_ratio(const Tensor& a, const Tensor& b) {
  // From here on, one term of Stirling's series is more exact than the difference of two lgammas.
  constexpr double kLarge = 1000;
  const Tensor base = astype(a, DType::Float64);
  const Tensor step = astype(b, DType::Float64);
  const Tensor top = base + step;
  const Tensor share = step / base;
  const Tensor series = (top - 0.5) * log1p(share) - step - share / (12 * top);
  const Tensor direct = lgamma(top) - lgamma(base) - step * log(base);
  return astype(where(greater(base, kLarge), series, direct), a.dtype());
}

Tensor beyond_rounding(const Tensor& miss, DType given) {
  const double tolerance = size_of(given) == 8 ? 1e-6 : size_of(given) == 4 ? 1e-4 : 1e-2;
  return greater(abs(miss), tolerance);
}

std::int64_t vector_length(const Tensor& x, const char* what) {
  if (x.rank() == 0 || x.shape().back() == 0) {
    fail<ShapeError>(what, " must have a last axis of length 1 or more, but has shape ", x.shape());
  }
  return x.shape().back();
}

std::int64_t matrix_size(const Tensor& x, const char* what) {
  if (x.rank() < 2 || x.shape().end()[-2] != x.shape().back() || x.shape().back() == 0) {
    fail<ShapeError>(what, " must hold square matrices, but has shape ", x.shape());
  }
  return x.shape().back();
}

}  // namespace steppe::ops
