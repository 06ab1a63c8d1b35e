// Distributions at an infinite shape parameter, where each becomes a simpler one.
#include <cmath>
#include <limits>

#include "steppe/steppe.h"
#include "support/arrays.h"

namespace steppe::testing {
namespace {

constexpr double kInfinite = std::numeric_limits<double>::infinity();

void expect_limit(const Tensor& found, const Tensor& wanted) {
  const double tolerance = found.dtype() == DType::Float64 ? 1e-10 : 2e-5;
  EXPECT_TRUE(allclose(found, wanted, tolerance, tolerance).item<bool>())
      << "off by " << max(abs(found - wanted)).item<double>();
}

TEST(DistributionLimits, StudentsTBecomesTheNormal) {
  for (const DType dtype : {DType::Float32, DType::Float64}) {
    const Tensor x = astype(floats({-40, -5, -0.5, 1, 1.001, 3, 30}), dtype);
    expect_limit(mcmc::logp::student_t(x, kInfinite, 1, 2), mcmc::logp::normal(x, 1, 2));
    const mcmc::LogTails tails = mcmc::tails::student_t(x, kInfinite, 1, 2);
    expect_limit(tails.lower, mcmc::tails::normal(x, 1, 2).lower);
    expect_limit(tails.upper, mcmc::tails::normal(x, 1, 2).upper);
    const Tensors slopes = grad([](const Tensors& given) {
      return sum(mcmc::logp::student_t(given[0], given[1]));
    })({x, Tensor::scalar(kInfinite, dtype)});
    expect_limit(slopes[0], -x);
    EXPECT_EQ(slopes[1].item<double>(), 0);
  }
}

TEST(DistributionLimits, TheNegativeBinomialBecomesPoissons) {
  for (const DType dtype : {DType::Float32, DType::Float64}) {
    const Tensor k = astype(floats({0, 1, 2, 5, 20}), dtype);
    const Tensor wanted = mcmc::logp::poisson(k, 3.5);
    expect_limit(mcmc::logp::negative_binomial(k, kInfinite, 3.5), wanted);
    expect_limit(mcmc::logp::negative_binomial_log_mean(k, kInfinite, std::log(3.5)), wanted);
    expect_limit(mcmc::tails::negative_binomial(k, kInfinite, 3.5).upper,
                 mcmc::tails::poisson(k, 3.5).upper);
  }
}

// The bounds are five standard errors.
TEST(DistributionLimits, DrawsHaveTheMomentsOfTheLimit) {
  const mcmc::draw::Request request{random::key(1), {10'000}};
  const Tensor x = mcmc::draw::student_t(request, kInfinite);
  EXPECT_NEAR(mean(x).item<double>(), 0, 0.05);
  EXPECT_NEAR(var(x).item<double>(), 1, 0.071);
  const Tensor k = mcmc::draw::negative_binomial(request, kInfinite, 4);
  EXPECT_NEAR(mean(k).item<double>(), 4, 0.1);
  EXPECT_NEAR(var(k).item<double>(), 4, 0.3);
}

}  // namespace
}  // namespace steppe::testing
