#include <gtest/gtest.h>

#include <cmath>

#include "steppe/steppe.h"
#include "support/allocations.h"

namespace steppe::testing {
namespace {

// A gamma variable of shape 3, beside standard normal ones.
mcmc::Model gamma_and_normals() {
  return {.log_density =
              [](const Tensors& p) { return 2 * log(p[0]) - p[0] - 0.5 * sum(square(p[1])); },
          .parameters = {{"rate", Tensor::scalar(1.0), mcmc::Bijection::of(mcmc::positive())},
                         {"z", zeros({20}, DType::Float64)}}};
}

TEST(Sampler, RecoversAMean) {
  const mcmc::Run run = mcmc::sample(gamma_and_normals(), 2000);
  ASSERT_EQ(run.draws[1].shape(), (Shape{4, 2000, 20}));
  EXPECT_NEAR(mean(run.draws[0]).item<double>(), 3, 4 * std::sqrt(3.0 / 8000));
}

TEST(Sampler, GoesOnFromAState) {
  const mcmc::Sampler sampler(gamma_and_normals(), {.warmup = 50});
  const mcmc::Run first = sampler.run(7);
  const Tensor both = concatenate({first.draws[1], sampler.run(9, first.state).draws[1]}, 1);
  EXPECT_EQ(both.to_vector<double>(), sampler.run(16).draws[1].to_vector<double>());
  EXPECT_THROW(sampler.run(1, {first.state[0]}), ValueError);
}

TEST(Sampler, ChainsStartApartAndFindBothModes) {
  const mcmc::Model model{
      .log_density = [](const Tensors& p) { return -12.5 * square(square(p[0]) - 4); },
      .parameters = {{"x", Tensor::scalar(1.0)}}};
  int with_both = 0;
  for (std::uint64_t seed = 0; seed < 10; ++seed) {
    const Tensor x = mcmc::sample(model, 10, {.warmup = 100, .seed = seed}).draws[0];
    with_both += min(x).item<double>() < 0 && max(x).item<double>() > 0 ? 1 : 0;
  }
  EXPECT_GE(with_both, 8);
}

TEST(Sampler, NamesAParameterWhoseGradientWasNotFinite) {
  const mcmc::Model model{
      .log_density =
          [](const Tensors& p) {
            // Above 1, the slope of the angle is NaN.
            const Tensor side = (1 - p[2]) * less(p[2], 1);
            return 1e-9 * sum(arctan2(side, side)) -
                   0.5 * (sum(square(p[0])) + sum(p[1]) + sum(square(p[2])) + square(p[3]));
          },
      .parameters = {{"before", zeros({3}, DType::Float64)},
                     {"empty", zeros({0}, DType::Float64)},
                     {"bent", zeros({1}, DType::Float64)},
                     {"after", Tensor::scalar(0.0)}}};
  const mcmc::Sampler sampler(model, {.warmup = 50, .max_tree_depth = 4});
  const mcmc::Run warm = sampler.run(0);
  EXPECT_EQ(warm.non_finite_gradient, "");
  EXPECT_EQ(sampler.run(200, warm.state).non_finite_gradient, "'bent'");
  EXPECT_EQ(mcmc::sample(gamma_and_normals(), 200).non_finite_gradient, "");
}

// Without halving, since the first step that needs it takes a few more vectors, however late.
TEST(Sampler, IterationsAllocateNothing) {
  using enum mcmc::Kernel;
  for (const mcmc::Kernel kernel : {RandomWalk, Hmc, Nuts}) {
    const mcmc::Sampler sampler(gamma_and_normals(), {.kernel = kernel,
                                                      .chains = 1,
                                                      .metric = mcmc::MetricKind::Dense,
                                                      .target_accept = 0.9,
                                                      .max_tree_depth = 2,
                                                      .max_halvings = 0});
    const std::vector<mcmc::ChainState> warm = sampler.run(1).state;
    const auto allocations_of = [&](std::int64_t draws) {
      const std::int64_t before = allocation_count();
      sampler.run(draws, warm);
      return allocation_count() - before;
    };
    // A table's column may be large enough to be mapped instead.
    EXPECT_LE(allocations_of(5000), allocations_of(500));
  }
}

}  // namespace
}  // namespace steppe::testing
