// Special functions of one number. Each gives NaN outside its domain.
#pragma once

namespace steppe::graph::numerics {

double erfinv(double x);
// Unlike std::lgamma, it writes no global variable.
double lgamma(double x);
// Derivative number `order` + 1 of lgamma.
double polygamma(double order, double x);
// The modified Bessel functions of orders 0 and 1, times exp(-|x|).
double i0e(double x);
double i1e(double x);
// The regularised lower incomplete gamma function, and its derivative in `a`.
double gammainc(double a, double x);
double gammainc_slope(double a, double x);

}  // namespace steppe::graph::numerics
