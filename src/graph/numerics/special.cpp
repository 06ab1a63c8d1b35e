#include "graph/numerics/special.h"

#include <cmath>
#include <limits>
#include <numbers>
#include <unsupported/Eigen/SpecialFunctions>

namespace steppe::graph::numerics {
namespace {

constexpr double kNan = std::numeric_limits<double>::quiet_NaN();
constexpr double kInfinity = std::numeric_limits<double>::infinity();

// The sum of (x + k)^-power over all k from 0 on. Eigen would add the terms below 0 one by one.
double hurwitz_zeta(double power, double x) {
  using Eigen::numext::zeta;
  // Beyond this the first two terms of the asymptotic series are exact.
  if (x > 1e8 * power) return std::pow(x, 1 - power) * (1 / (power - 1) + 0.5 / x);
  if (x > 0) return zeta(power, x);
  const double sign = std::fmod(power, 2) == 0 ? 1 : -1;
  if (x == std::floor(x)) return sign > 0 ? kInfinity : kNan;
  return zeta(power, x - std::floor(x)) +
         sign * (zeta(power, std::ceil(x) - x) - hurwitz_zeta(power, 1 - x));
}

}  // namespace

double erfinv(double x) {
  const double size = std::abs(x);
  if (!(size < 1)) return size == 1 ? x * kInfinity : kNan;
  // 1 - size loses the last digits of a small argument, and a Newton step brings them back.
  double y = -Eigen::numext::ndtri((1 - size) / 2) / std::numbers::sqrt2;
  if (size < 0.5) y -= (std::erf(y) - size) * std::exp(y * y) / (2 * std::numbers::inv_sqrtpi);
  return std::copysign(y, x);
}

double lgamma(double x) { return Eigen::numext::lgamma(x); }

double polygamma(double order, double x) {
  // The factorial of anything larger overflows.
  constexpr double kMaxOrder = 170;
  if (std::isnan(x) || !(order >= 0 && order <= kMaxOrder) || order != std::floor(order)) {
    return kNan;
  }
  if (order == 0) return x == 0 ? -1 / x : Eigen::numext::digamma(x);
  const double sign = std::fmod(order, 2) == 0 ? -1 : 1;
  return sign * std::tgamma(order + 1) * hurwitz_zeta(order + 1, x);
}

double i0e(double x) { return Eigen::numext::bessel_i0e(x); }
double i1e(double x) { return Eigen::numext::bessel_i1e(x); }

double gammainc(double a, double x) {
  if (!(a >= 0 && x >= 0) || (a == x && (a == 0 || a == kInfinity))) return kNan;
  if (a == 0 || x == kInfinity) return 1;
  return a == kInfinity ? 0 : Eigen::numext::igamma(a, x);
}

double gammainc_slope(double a, double x) {
  if (!(a > 0 && x >= 0)) return kNan;
  return a == kInfinity || x == kInfinity ? 0 : Eigen::numext::igamma_der_a(a, x);
}

}  // namespace steppe::graph::numerics
