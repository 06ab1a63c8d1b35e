// The vector functions' error bounds, against the C library in long double.
#include <cmath>
#include <limits>
#include <numbers>

#include "cpu/loops.h"
#include "graph/numerics/special.h"
#include "graph/primitive.h"
#include "graph/primitives/elementwise.h"
#include "runtime/thread_pool.h"
#include "support/arrays.h"

namespace steppe::testing {
namespace {

using graph::Op;

struct Function {
  Op op;
  long double (*exact)(long double);
  // In units in the last place.
  double bound;
};

// Newton's method, from the plain kernel's result.
long double exact_erfinv(long double x) {
  long double y = std::fabs(graph::numerics::erfinv(static_cast<double>(x)));
  for (int i = 0; i < 2 && std::isfinite(y); ++i) {
    const long double excess =
        y < 0.5 ? std::erf(y) - std::fabs(x) : 1 - std::fabs(x) - std::erfc(y);
    y -= excess * std::exp(y * y) / (2 * std::numbers::inv_sqrtpi_v<long double>);
  }
  return std::copysign(y, x);
}

const Function kFunctions[] = {
    {Op::Exp, [](long double x) { return std::exp(x); }, 1.5},
    {Op::Expm1, [](long double x) { return std::expm1(x); }, 2.5},
    {Op::Log, [](long double x) { return std::log(x); }, 1.5},
    {Op::Log1p, [](long double x) { return std::log1p(x); }, 2},
    {Op::Tanh, [](long double x) { return std::tanh(x); }, 3},
    {Op::Sigmoid, [](long double x) { return 1 / (1 + std::exp(-x)); }, 3},
    {Op::Erf, [](long double x) { return std::erf(x); }, 2.5},
    {Op::Sin, [](long double x) { return std::sin(x); }, 2.5},
    {Op::Cos, [](long double x) { return std::cos(x); }, 2.5},
    {Op::Erfc, [](long double x) { return std::erfc(x); }, 6},
    {Op::Erfinv, exact_erfinv, 4},
    {Op::Lgamma, [](long double x) { return std::lgamma(x); }, 8},
    {Op::Sqrt, [](long double x) { return std::sqrt(x); }, 0.5},
    {Op::Floor, [](long double x) { return std::floor(x); }, 0},
    {Op::Round, [](long double x) { return std::nearbyint(x); }, 0},
};

// Special values, every binade, and many points where the functions bend.
template <class T>
std::vector<T> sample_points(Random& random) {
  using Limits = std::numeric_limits<T>;
  std::vector<T> points{
      0, 0.5, 1, 1.5, 2.5, Limits::min(), Limits::max(), Limits::infinity(), Limits::quiet_NaN()};
  for (int exponent = Limits::min_exponent; exponent < Limits::max_exponent; ++exponent) {
    for (int i = 0; i < 4; ++i) points.push_back(std::ldexp(draw_real(random, 0.5, 1), exponent));
  }
  for (const double reach : {1.0, 2.0, 8.0, 100.0, 800.0}) {
    for (int i = 0; i < 4000; ++i) points.push_back(draw_real(random, 0, reach));
  }
  for (int i = 1; i < Limits::digits; ++i)
    points.push_back(1 - std::ldexp(draw_real(random, 1, 2), -i));
  for (std::int64_t turns = 1; turns < std::int64_t{1} << 42; turns += 1 + turns / 50)
    points.push_back(static_cast<T>(turns * std::numbers::pi_v<long double> / 2));
  for (const T point : std::vector<T>(points)) points.push_back(-point);
  return points;
}

template <class T>
double error_in_ulps(T found, long double exact) {
  using Limits = std::numeric_limits<T>;
  const auto rounded = static_cast<T>(exact);
  if (found == rounded || (std::isnan(found) && std::isnan(exact))) return 0;
  // A result at the edge of the denormals may be flushed to zero.
  if (found == 0 && std::fabs(exact) < 2 * Limits::min()) return 0;
  if (!std::isfinite(found) || !std::isfinite(rounded)) return HUGE_VAL;
  return static_cast<double>(std::fabs(found - exact) /
                             std::ldexp(1.0L, std::ilogb(exact) - Limits::digits + 1));
}

// As a program computes it, in T or a wider dtype.
template <class T>
std::vector<T> computed(Op op, const std::vector<T>& x, const std::vector<T>& y) {
  if (cpu::dtype_of_loop(op, dtype_of<T>()) != dtype_of<T>()) {
    const std::vector<double> wide =
        computed<double>(op, {x.begin(), x.end()}, {y.begin(), y.end()});
    return {wide.begin(), wide.end()};
  }
  std::vector<T> found(x.size());
  const runtime::FlushDenormals as_in_programs;
  cpu::kernels().elementwise(op, dtype_of<T>())(
      {.columns = std::ssize(x), .out = found.data(), .in = {{x.data()}, {y.data()}}});
  return found;
}

// `error` takes what was found and its two arguments.
template <class T, class Error>
void expect_within(double bound, Op op, const std::vector<T>& x, const std::vector<T>& y,
                   Error error) {
  const std::vector<T> found = computed(op, x, y);
  double worst = 0;
  std::size_t at = 0;
  for (std::size_t i = 0; i < x.size(); ++i) {
    const double here = error(found[i], x[i], y[i]);
    if (here > worst) at = i;
    worst = std::max(worst, here);
  }
  EXPECT_LE(worst, bound) << graph::primitive(op).name << " at " << x[at] << ", " << y[at];
}

template <class T>
void check_one_argument(Random& random) {
  const std::vector<T> points = sample_points<T>(random);
  for (const Function& function : kFunctions) {
    expect_within(function.bound, function.op, points, points,
                  [&](T found, T x, T) { return error_in_ulps(found, function.exact(x)); });
  }
}

template <class T>
T plain(Op op, T x, T y) {
  T result;
  const runtime::FlushDenormals as_in_programs;
  graph::plain_loop(op, dtype_of<T>())({.out = &result, .in = {{&x}, {&y}}});
  return result;
}

template <class T>
void check_two_arguments(Random& random) {
  using Limits = std::numeric_limits<T>;
  std::vector<T> x = sample_points<T>(random), y = x;
  std::shuffle(y.begin(), y.end(), random);
  const auto add = [&](double first, double second) {
    x.push_back(static_cast<T>(first));
    y.push_back(static_cast<T>(second));
  };
  const T special[] = {0, 0.5, 1, 2, 3, 10, Limits::max(), Limits::infinity(), Limits::quiet_NaN()};
  for (const T first : special) {
    for (const T second : special) {
      for (const int signs : {0, 1, 2, 3})
        add(signs % 2 == 0 ? first : -first, signs < 2 ? second : -second);
    }
  }
  // Powers near the ends of the range, which need the most digits of the logarithm.
  for (int i = 0; i < 4000; ++i) {
    const double base = draw_real(random, 0.5, 2);
    add(base, draw_real(random, -1, 1) * Limits::max_exponent / std::log2(base));
  }
  const auto against = [](long double (*exact)(long double, long double)) {
    return [exact](T found, T a, T b) {
      const long double expected = exact(a, b);
      const bool signs_differ = !std::isnan(found) && std::signbit(found) != std::signbit(expected);
      return signs_differ ? HUGE_VAL : error_in_ulps(found, expected);
    };
  };
  expect_within(1, Op::Pow, x, y, against(std::pow));
  expect_within(3, Op::Atan2, x, y, against(std::atan2));
  for (const Op op : {Op::Mod, Op::FloorDiv})
    expect_within(0, op, x, y,
                  [op](T found, T a, T b) { return error_in_ulps(found, plain(op, a, b)); });
}

template <class T>
void check_whole_powers() {
  std::vector<T> bases, exponents, powers;
  for (int base = 2; base < 2000; ++base) {
    T exponent = 0;
    for (T power = 1; power < 2 / std::numeric_limits<T>::epsilon(); power *= base) {
      bases.insert(bases.end(), {static_cast<T>(base), static_cast<T>(base * base)});
      exponents.insert(exponents.end(), {exponent, exponent / 2});
      powers.insert(powers.end(), {power, power});
      ++exponent;
    }
  }
  EXPECT_TRUE(computed(Op::Pow, bases, exponents) == powers);
}

class VectorMath : public OnEveryIsa {};
STEPPE_ON_EVERY_ISA(VectorMath);

TEST_P(VectorMath, Float32StaysWithinItsBounds) {
  check_one_argument<float>(random_);
  check_two_arguments<float>(random_);
}

TEST_P(VectorMath, Float64StaysWithinItsBounds) {
  check_one_argument<double>(random_);
  check_two_arguments<double>(random_);
}

TEST_P(VectorMath, PowersThatAFloatHoldsAreExact) {
  check_whole_powers<float>();
  check_whole_powers<double>();
}

// The C library has none of these, so the measure is the plain kernel, which has errors of its own.
TEST_P(VectorMath, OtherSpecialFunctionsAgreeWithThePlainOnes) {
  const auto expect_close = [](double bound, Op op, const std::vector<double>& x,
                               const std::vector<double>& y, double least) {
    expect_within(bound, op, x, y, [=](double found, double a, double b) {
      const double expected = plain(op, a, b);
      if (error_in_ulps(found, expected) == 0) return 0.0;
      return std::isfinite(found + expected)
                 ? std::abs(found - expected) / std::max(std::abs(expected), least)
                 : HUGE_VAL;
    });
  };
  const std::vector<double> points = sample_points<double>(random_);
  for (const Op op : {Op::I0e, Op::I1e}) expect_close(1e-14, op, points, points, 1e-300);
  std::vector<double> orders, shapes, near;
  for (std::size_t i = 0; i < points.size(); ++i) orders.push_back(static_cast<double>(1 + i % 9));
  expect_close(1e-14, Op::Polygamma, std::vector(points.size(), 0.0), points, 1);
  expect_close(1e-14, Op::Polygamma, orders, points, 1e-280);
  for (int i = 0; i < 4000; ++i) {
    shapes.push_back(i % 8 == 0 ? 1 + i % 5 : std::exp(draw_real(random_, -8, 8)));
    near.push_back(
        std::abs(shapes.back() + draw_real(random_, -4, 8) * std::sqrt(shapes.back() + 1)));
  }
  expect_close(1e-11, Op::Gammainc, shapes, near, 1e-280);
  expect_close(1e-11, Op::GammaincSlope, shapes, near, 1e-3);
}

}  // namespace
}  // namespace steppe::testing
