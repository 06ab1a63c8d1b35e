#include "gpu/kernels/special_functions.h"

namespace steppe::gpu {

// digamma     Reflects, recurs up to 10, and takes the asymptotic series.
// bessel      I0 or I1 times exp(-|x|): the power series up to 20, where the asymptotic one's
//             smallest term falls below a double's last place.
// zeta        Hurwitz's, for a whole power: a sum, and eight of Euler and Maclaurin's terms.
// gammainc    A series below a + 1, a continued fraction above, and Temme's expansion for a large
//             `a`. With `slope` it gives the derivative in `a`, carried along term by term.
const char* const kSpecialFunctions = R"(#define SPECIAL_PI 3.141592653589793
#define SPECIAL_INFINITY ((double)f32_of_bits(0x7F800000u))
#define SPECIAL_NAN ((double)f32_of_bits(0x7FC00000u))
FUNCTION double special_digamma(double x) {
  if (x == 0) return -1 / x;
  double total = 0;
  if (x < 0) {
    const double part = x - rint(x);
    total = part == 0 ? SPECIAL_NAN : fabs(part) == 0.5 ? 0 : -SPECIAL_PI / tan(SPECIAL_PI * part);
    x = 1 - x;
  }
  for (; x < 10; x += 1) total -= 1 / x;
  const double z = 1 / (x * x);
  const double tail = 1 / 240.0 - z * (1 / 132.0 - z * (691 / 32760.0 - z / 12));
  return total + log(x) - 0.5 / x - z * (1 / 12.0 - z * (1 / 120.0 - z * (1 / 252.0 - z * tail)));
}
FUNCTION double special_bessel(int order, double x) {
  const double size = fabs(x);
  double term = 1, total = 1;
  if (size <= 20) {
    for (int k = 1; term > 1e-17 * total; ++k) {
      term *= size * size / (4 * k * (k + order));
      total += term;
    }
    return total * exp(-size) * (order == 0 ? 1 : x / 2);
  }
  for (int k = 1; k <= 40 && fabs(term) > 1e-17; ++k) {
    term *= ((2 * k - 1) * (2 * k - 1) - 4 * order) / (8 * k * size);
    total += term;
  }
  total *= 0.3989422804014327 / sqrt(size);
  return order == 0 ? total : copysign(total, x);
}
FUNCTION double special_inverse_power(double x, int power) {
  double result = 1;
  for (x = 1 / x; power > 0; power >>= 1, x *= x) {
    if (power & 1) result *= x;
  }
  return result;
}
FUNCTION double special_zeta(int power, double x) {
  double total = 0;
  for (; x < 12 + 2 * power; x += 1) total += special_inverse_power(x, power);
  const double z = 1 / (x * x);
  double tail = -3617 / 10670622842880000.0;
#define SPECIAL_TERM(k, factor) tail = factor + tail * z * ((power + 2 * k - 1) * (power + 2 * k));
  SPECIAL_TERM(7, 1 / 74724249600.0) SPECIAL_TERM(6, -691 / 1307674368000.0)
  SPECIAL_TERM(5, 1 / 47900160.0) SPECIAL_TERM(4, -1 / 1209600.0) SPECIAL_TERM(3, 1 / 30240.0)
  SPECIAL_TERM(2, -1 / 720.0) SPECIAL_TERM(1, 1 / 12.0)
  return total +
         special_inverse_power(x, power - 1) * (1.0 / (power - 1) + 0.5 / x + tail * power * z);
}
FUNCTION double special_polygamma(double order, double x) {
  if (x != x || !(order >= 0 && order <= 170) || order != floor(order)) return SPECIAL_NAN;
  if (order == 0) return special_digamma(x);
  const int power = (int)order + 1;
  const double sign = power % 2 == 0 ? 1 : -1;
  double factor = sign;
  for (int k = 2; k < power; ++k) factor *= k;
  if (x > 0) return factor * special_zeta(power, x);
  if (x == floor(x)) return sign > 0 ? SPECIAL_INFINITY : SPECIAL_NAN;
  return factor * (special_zeta(power, x - floor(x)) +
                   sign * (special_zeta(power, ceil(x) - x) - special_zeta(power, 1 - x)));
}
FUNCTION double special_large_gammainc(int slope, double a, double x) {
  const double mu = (x - a) / a, excess = fmax(mu - log1p(mu), 0.0);
  const double bell = exp(-a * excess) / sqrt(2 * SPECIAL_PI * a);
  if (slope) {
    if (fabs(mu) > 0.5) return 0;
    const double pull = mu == 0 ? 1 : (1 + mu) * log1p(mu) / mu;
    return -bell * exp(-1 / (12 * a)) / (1 + mu) * (pull + (1 / 6.0 + mu / 12) / a);
  }
  const double eta = copysign(sqrt(2 * excess), mu);
  double first = 1 / mu - 1 / eta;
  double second = 1 / (eta * eta * eta) - (1 / 12.0 + (1 + 1 / mu) / mu) / mu;
  if (fabs(eta) < 0.02) {
    first = -1 / 3.0 + eta * (1 / 12.0 + eta * (-2 / 135.0 + eta * (1 / 864.0 + eta / 2835)));
    second = -1 / 540.0 + eta * (-1 / 288.0 + eta / 378);
  }
  return erfc(-eta * sqrt(a / 2)) / 2 - bell * (first + second / a);
}
FUNCTION double special_gammainc(int slope, double a, double x) {
  if (!(a >= 0 && x >= 0) || (a == 0 && (slope || x == 0))) return SPECIAL_NAN;
  if (a == SPECIAL_INFINITY) return !slope && x == a ? SPECIAL_NAN : 0;
  if (a == 0 || x == SPECIAL_INFINITY) return !slope;
  if (x == 0) return 0;
  if (a >= 1e4) return special_large_gammainc(slope, a, x);
  const int is_below = x < a + 1;
  const double scale = exp(a * log(x) - x - lgamma(a + is_below));
  const double drift = slope ? log(x) - special_digamma(a + is_below) : 0;
  if (is_below) {
    double term = 1, total = 1, rate = drift, change = drift;
    for (int k = 1; term > 1e-17 * total; ++k) {
      const double inverse = 1 / (a + k);
      term *= x * inverse;
      total += term;
      rate -= inverse;
      change += term * rate;
    }
    return scale * (slope ? change : total);
  }
  double base = x + 1 - a, down = 1 / base, down_rate = down, up = 0, up_rate = 0;
  double fraction = down, rate = down;
  for (int k = 1; k < 2000; ++k) {
    const double top = k * (a - k), over = (base += 2) + top * up;
    up_rate = ((k - top * up_rate) * up - 1) / over;
    up = 1 / over;
    down_rate = 1 - (k + top * down_rate) * down;
    down = 1 / (base + top * down);
    down_rate *= down;
    fraction *= over * down;
    rate += up_rate + down_rate;
    if (fabs(over * down - 1) < 3e-16 && (!slope || fabs(up_rate + down_rate) < 1e-16)) break;
  }
  return slope ? -scale * fraction * (rate + drift) : 1 - scale * fraction;
}
)";

}  // namespace steppe::gpu
