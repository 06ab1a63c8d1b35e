// The densities of distributions.h on real numbers. Terms of the parameters alone are summed first,
// as they are often much smaller tensors than the value. Distances are loc - x, which saves the
// gradient of a likelihood a negation.
#include <numbers>

#include "ops/probability/terms.h"
#include "steppe/distributions.h"
#include "steppe/math.h"
#include "steppe/special.h"

namespace steppe::mcmc::logp {

using namespace ops;

namespace {

// `density` takes 1 in place of a value outside, which keeps the gradients finite.
template <class Density>
Tensor except_where(const Tensor& outside, const Tensor& x, Density density) {
  return where(outside, -kInfinity, density(where(outside, 1, x)));
}

// log(rate^concentration / gamma(concentration)).
Tensor gamma_normaliser(const Tensor& concentration, const Tensor& rate) {
  return only_if(greater(concentration, 0), concentration * log(rate) - lgamma(concentration));
}

}  // namespace

Tensor normal(const Operand& x, const Operand& loc, const Operand& scale) {
  const OpName name("normal");
  const auto [value, centre, width] = density_operands(x, loc, scale);
  return -0.5 * square(divide_repeated(centre - value, width)) - (log(width) + kHalfLogTwoPi);
}

Tensor student_t(const Operand& x, const Operand& df, const Operand& loc, const Operand& scale) {
  const OpName name("student_t");
  const auto [value, given, centre, width] = density_operands(x, df, loc, scale);
  const Tensor degrees = finite_shape(given);
  const Tensor half = 0.5 * degrees;
  const Tensor peak = log_gamma_ratio(half, Tensor::scalar(0.5)) - (log(width) + kHalfLogTwoPi);
  const Tensor distance = divide_repeated(centre - value, width * sqrt(degrees));
  return peak - (half + 0.5) * log1p(square(distance));
}

Tensor cauchy(const Operand& x, const Operand& loc, const Operand& scale) {
  const OpName name("cauchy");
  const auto [value, centre, width] = density_operands(x, loc, scale);
  return (-kLogPi - log(width)) - log1p(square(divide_repeated(centre - value, width)));
}

Tensor laplace(const Operand& x, const Operand& loc, const Operand& scale) {
  const OpName name("laplace");
  const auto [value, centre, width] = density_operands(x, loc, scale);
  return -log(2 * width) - divide_repeated(abs(centre - value), width);
}

Tensor half_normal(const Operand& x, const Operand& scale) {
  const OpName name("half_normal");
  return where(less(x, 0), -kInfinity, normal(x, 0, scale) + std::numbers::ln2);
}

Tensor half_cauchy(const Operand& x, const Operand& scale) {
  const OpName name("half_cauchy");
  return where(less(x, 0), -kInfinity, cauchy(x, 0, scale) + std::numbers::ln2);
}

Tensor log_normal(const Operand& x, const Operand& loc, const Operand& scale) {
  const OpName name("log_normal");
  const Tensor value = x.as(density_dtype({x, loc, scale}));
  return except_where(less_equal(value, 0), value, [&](const Tensor& inside) {
    const Tensor logs = log(inside);
    return normal(logs, loc, scale) - logs;
  });
}

Tensor exponential(const Operand& x, const Operand& rate) {
  const OpName name("exponential");
  const auto [value, decay] = density_operands(x, rate);
  return where(less(value, 0), -kInfinity, log(decay) - decay * value);
}

Tensor gamma(const Operand& x, const Operand& concentration, const Operand& rate) {
  const OpName name("gamma");
  const auto [value, shape, decay] = density_operands(x, concentration, rate);
  const Tensor kernel = log_power(value, shape - 1, less_equal(value, 0)) - decay * value;
  return where(less(value, 0), -kInfinity, kernel + gamma_normaliser(shape, decay));
}

Tensor inverse_gamma(const Operand& x, const Operand& concentration, const Operand& scale) {
  const OpName name("inverse_gamma");
  const DType dtype = density_dtype({x, concentration, scale});
  const Tensor shape = concentration.as(dtype);
  const Tensor width = scale.as(dtype);
  return except_where(less_equal(x, 0), x.as(dtype), [&](const Tensor& inside) {
    return gamma_normaliser(shape, width) - (shape + 1) * log(inside) - width / inside;
  });
}

Tensor uniform(const Operand& x, const Operand& low, const Operand& high) {
  const OpName name("uniform");
  const auto [value, from, to] = density_operands(x, low, high);
  const Tensor height = where(isnan(value), kNotANumber, -log(to - from));
  return only_if(less(from, to), where(less(value, from) | greater(value, to), -kInfinity, height));
}

Tensor beta(const Operand& x, const Operand& a, const Operand& b) {
  const OpName name("beta");
  const auto [value, first, second] = density_operands(x, a, b);
  const Tensor normaliser = only_if(greater(first, 0) & greater(second, 0),
                                    lgamma(first + second) - lgamma(first) - lgamma(second));
  const Tensor kernel = log_power(value, first - 1, less_equal(value, 0)) +
                        log_power_of_rest(value, second - 1, greater_equal(value, 1));
  return where(less(value, 0) | greater(value, 1), -kInfinity, kernel + normaliser);
}

}  // namespace steppe::mcmc::logp
