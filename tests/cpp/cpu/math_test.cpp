// The vector functions' error bounds, against the C library in long double.
#include <cmath>
#include <limits>

#include "cpu/loops.h"
#include "graph/primitive.h"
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

const Function kFunctions[] = {
    {Op::Exp, [](long double x) { return std::exp(x); }, 1.5},
    {Op::Expm1, [](long double x) { return std::expm1(x); }, 2.5},
    {Op::Log, [](long double x) { return std::log(x); }, 1.5},
    {Op::Log1p, [](long double x) { return std::log1p(x); }, 2},
    {Op::Tanh, [](long double x) { return std::tanh(x); }, 3},
    {Op::Sigmoid, [](long double x) { return 1 / (1 + std::exp(-x)); }, 3},
    {Op::Erf, [](long double x) { return std::erf(x); }, 2.5},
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

template <class T>
void check_bounds(Random& random) {
  const std::vector<T> points = sample_points<T>(random);
  std::vector<T> found(points.size());
  for (const Function& function : kFunctions) {
    const graph::TileLoop loop = cpu::kernels().elementwise(function.op, dtype_of<T>());
    ASSERT_NE(loop, nullptr);
    {
      const runtime::FlushDenormals as_in_programs;
      loop({.columns = std::ssize(points), .out = found.data(), .in = {{points.data()}}});
    }
    double worst = 0;
    T worst_point = 0;
    for (std::size_t i = 0; i < points.size(); ++i) {
      const double error = error_in_ulps(found[i], function.exact(points[i]));
      if (error > worst) worst_point = points[i];
      worst = std::max(worst, error);
    }
    EXPECT_LE(worst, function.bound) << graph::primitive(function.op).name << " at " << worst_point;
  }
}

class VectorMath : public OnEveryIsa {};
STEPPE_ON_EVERY_ISA(VectorMath);

TEST_P(VectorMath, Float32StaysWithinItsBounds) { check_bounds<float>(random_); }
TEST_P(VectorMath, Float64StaysWithinItsBounds) { check_bounds<double>(random_); }

}  // namespace
}  // namespace steppe::testing
