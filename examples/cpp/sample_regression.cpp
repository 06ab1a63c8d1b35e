// Fits a line to made-up data with NUTS. The truth is: intercept 1, slope 2, noise 0.5.
#include <steppe/steppe.h>

#include <cstdio>

using namespace steppe;
namespace logp = mcmc::logp;

int main() try {
  const Tensor x = linspace(-1.0, 1.0, 400);
  const Tensor y = random::normal(random::key(0), x.shape(), 1 + 2 * x, 0.5, DType::Float64);

  const mcmc::Model model{
      .log_density =
          [&](const Tensors& p) {
            const Tensor prior =
                logp::normal(p[0], 0, 10) + logp::normal(p[1], 0, 10) + logp::half_normal(p[2]);
            return prior + sum(logp::normal(y, p[0] + p[1] * x, p[2]));
          },
      .parameters = {{"intercept", Tensor::scalar(0.0)},
                     {"slope", Tensor::scalar(0.0)},
                     {"noise", Tensor::scalar(1.0), mcmc::Bijection::of(mcmc::positive())}}};
  const mcmc::Run run = mcmc::sample(model, /*draws=*/1000, {.chains = 4, .warmup = 500});

  std::printf("%-10s %7s %7s %7s %7s\n", "parameter", "mean", "sd", "ess", "rhat");
  for (std::size_t i = 0; i < run.draws.size(); ++i) {
    const Tensor& draws = run.draws[i];
    const mcmc::Summary summary =
        mcmc::summarize({draws.read().get(), draws.dtype(), draws.shape()})[0];
    std::printf("%-10s %7.3f %7.3f %7.0f %7.3f\n", model.parameters[i].name.c_str(), summary.mean,
                summary.sd, summary.ess_bulk, summary.rhat);
  }
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
