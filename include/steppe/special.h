// Special functions, element by element. They take an integer as the narrowest float that holds it,
// compute in float64, and give NaN outside their domain.
#pragma once

#include "steppe/operand.h"

namespace steppe {

Tensor erfc(const Tensor& x);
Tensor erfinv(const Tensor& x);

// log |gamma(x)|, its derivative, and derivative number `order` of that.
Tensor lgamma(const Tensor& x);
Tensor digamma(const Tensor& x);
Tensor polygamma(const Operand& order, const Tensor& x);
// The regularised lower incomplete gamma function. Its second derivative in `a` is NaN.
Tensor gammainc(const Operand& a, const Operand& x);

// The modified Bessel functions of the first kind, and the same times exp(-|x|).
Tensor i0(const Tensor& x);
Tensor i1(const Tensor& x);
Tensor i0e(const Tensor& x);
Tensor i1e(const Tensor& x);

}  // namespace steppe
