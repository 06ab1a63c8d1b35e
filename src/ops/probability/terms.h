// What the log densities and the constraints share.
#pragma once

#include <array>
#include <vector>

#include "ops/special/formulas.h"

namespace steppe::ops {

inline constexpr double kLogPi = 1.1447298858494001741;

// The dtype of a density of these operands.
DType density_dtype(const std::vector<Operand>& operands);

// The operands in that dtype.
template <class... Operands>
auto density_operands(const Operands&... operands) {
  const DType dtype = density_dtype({operands...});
  return std::array{Operand(operands).as(dtype)...};
}

// x / divisor. A divisor that is broadcast is inverted first, because multiplying costs less.
Tensor divide_repeated(const Tensor& x, const Tensor& divisor);

// `value`, or NaN where a parameter is not `valid`. It costs the gradient nothing.
Tensor only_if(const Tensor& valid, const Tensor& value);

// For a shape parameter at whose infinity the distribution has a limit: Student's t is the normal
// there, and the negative binomial is Poisson's. Replaces +inf by a finite value at which the usual
// formulas give that limit to rounding. The gradient in the parameter is 0 there.
Tensor finite_shape(const Tensor& parameter);
// log(x^power), with the limit at x = 0 wherever `at_zero` holds.
Tensor log_power(const Tensor& x, const Tensor& power, const Tensor& at_zero);
// log((1 - x)^power), likewise.
Tensor log_power_of_rest(const Tensor& x, const Tensor& power, const Tensor& at_one);

// log(gamma(a + b) / (gamma(a) a^b)), which goes to 0 as `a` grows, and keeps its digits there.
Tensor log_gamma_ratio(const Tensor& a, const Tensor& b);

// Whether a sum that should be 1 or 0 misses it by more than rounding explains.
Tensor beyond_rounding(const Tensor& miss, DType given);

// These throw ShapeError. They give the length of the last axis.
std::int64_t vector_length(const Tensor& x, const char* what);
std::int64_t matrix_size(const Tensor& x, const char* what);

}  // namespace steppe::ops
