// Special functions, element by element. They take an integer as the narrowest float that holds it,
// compute in float64, and give NaN outside their domain.
#pragma once

#include "steppe/operand.h"

namespace steppe {

Tensor erfc(const Tensor& x);
Tensor erfinv(const Tensor& x);
Tensor erfcinv(const Tensor& x);
// exp(x^2) erfc(x).
Tensor erfcx(const Tensor& x);
// The standard normal's CDF, its logarithm, and their inverses.
Tensor ndtr(const Tensor& x);
Tensor log_ndtr(const Tensor& x);
Tensor ndtri(const Tensor& p);
Tensor ndtri_exp(const Tensor& log_p);
Tensor owens_t(const Operand& h, const Operand& a);
// log(1 - exp(x)).
Tensor log1mexp(const Tensor& x);

// log |gamma(x)|, its derivative, and derivative number `order` of that.
Tensor lgamma(const Tensor& x);
Tensor digamma(const Tensor& x);
Tensor polygamma(const Operand& order, const Tensor& x);
// The regularised lower incomplete gamma function. Its second derivative in `a` is NaN.
Tensor gammainc(const Operand& a, const Operand& x);
// The upper incomplete gamma function, the logarithms of both, which do not underflow, and the
// inverses of both in `x`.
Tensor gammaincc(const Operand& a, const Operand& x);
Tensor log_gammainc(const Operand& a, const Operand& x);
Tensor log_gammaincc(const Operand& a, const Operand& x);
Tensor gammaincinv(const Operand& a, const Operand& p);
Tensor gammainccinv(const Operand& a, const Operand& p);

// The regularised incomplete beta function, its complement, their logarithms, and its inverse.
Tensor betainc(const Operand& a, const Operand& b, const Operand& x);
Tensor betaincc(const Operand& a, const Operand& b, const Operand& x);
Tensor log_betainc(const Operand& a, const Operand& b, const Operand& x);
Tensor log_betaincc(const Operand& a, const Operand& b, const Operand& x);
Tensor betaincinv(const Operand& a, const Operand& b, const Operand& p);

// The modified Bessel functions of the first kind, and the same times exp(-|x|).
Tensor i0(const Tensor& x);
Tensor i1(const Tensor& x);
Tensor i0e(const Tensor& x);
Tensor i1e(const Tensor& x);
// The modified Bessel functions of any real order: the first kind times exp(-|x|), and the second
// times exp(x). The logarithms hold where these overflow or underflow. log_ive takes orders above
// -1 and no x below 0.
Tensor ive(const Operand& order, const Operand& x);
Tensor kve(const Operand& order, const Operand& x);
Tensor log_ive(const Operand& order, const Operand& x);
Tensor log_kve(const Operand& order, const Operand& x);

}  // namespace steppe
