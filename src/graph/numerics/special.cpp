#include "graph/numerics/special.h"

#include <algorithm>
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

// From here on Eigen's series needs too many terms, and Temme's expansion in 1 / a only two.
constexpr double kLargeShape = 1e4;

double gammainc_of_large_shape(double a, double x) {
  const double mu = (x - a) / a;
  const double eta = std::copysign(std::sqrt(2 * std::max(mu - std::log1p(mu), 0.0)), mu);
  double first = 1 / mu - 1 / eta;
  double second = std::pow(eta, -3) - (1 / 12.0 + (1 + 1 / mu) / mu) / mu;
  if (std::abs(eta) < 0.02) {
    first = -1 / 3.0 + eta * (1 / 12.0 + eta * (-2 / 135.0 + eta * (1 / 864.0 + eta / 2835)));
    second = -1 / 540.0 + eta * (-1 / 288.0 + eta / 378);
  }
  const double bell = std::exp(-a * eta * eta / 2) / std::sqrt(2 * std::numbers::pi * a);
  return std::erfc(-eta * std::sqrt(a / 2)) / 2 - bell * (first + second / a);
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
  if (a == kInfinity) return 0;
  return a < kLargeShape ? Eigen::numext::igamma(a, x) : gammainc_of_large_shape(a, x);
}

double gammainc_slope(double a, double x) {
  if (!(a > 0 && x >= 0)) return kNan;
  if (a == kInfinity || x == kInfinity) return 0;
  if (a < kLargeShape) return Eigen::numext::igamma_der_a(a, x);
  // Minus the density, times how fast the quantile at x moves with `a`.
  const double mu = (x - a) / a;
  if (std::abs(mu) > 0.5) return 0;
  const double exponent = -a * (mu - std::log1p(mu)) - 1 / (12 * a);
  const double density = std::exp(exponent) / (std::sqrt(2 * std::numbers::pi * a) * (1 + mu));
  const double pull = mu == 0 ? 1 : (1 + mu) * std::log1p(mu) / mu;
  return -density * (pull + (1 / 6.0 + mu / 12) / a);
}

}  // namespace steppe::graph::numerics
