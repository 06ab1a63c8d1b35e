// The steps of Markov chains as ops, with TensorFlow Probability's definitions. They only record,
// so they go inside `scan` and traced functions, on any device. mcmc.h has the whole sampler.
//
// A batch of chains moves in lockstep. The shape of the log density is that of the batch, and each
// part of the state has those axes first. A step size broadcasts with its part.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>

#include "steppe/operand.h"

namespace steppe::mcmc::lockstep {

using LogDensity = std::function<Tensor(const Tensors& parts)>;

struct State {
  Tensors parts;
  Tensor log_density;
  Tensors gradients;
};
State state_at(const LogDensity& density, const Tensors& parts);

// Each part moved by a normal draw of its scale, or by a uniform one within that.
Tensors random_walk(const Tensors& parts, const Tensors& scales, bool is_uniform,
                    const Tensor& key);

// Where leapfrog steps lead from a fresh momentum.
struct Proposal {
  State state;
  Tensors initial_momentum, final_momentum;
  // The kinetic energy lost on the way.
  Tensor log_correction;
};
Proposal leapfrog(const LogDensity& density, const State& from, const Tensors& step_sizes,
                  const Operand& steps, const Tensor& key);

// Metropolis and Hastings's test. It rejects a proposal whose density is not finite.
struct Verdict {
  Tensor log_ratio, is_accepted;
};
Verdict metropolis_test(const Tensor& log_density, const Tensor& proposed_log_density,
                        const Tensor& log_correction, const Tensor& key);

struct NutsOptions {
  int max_tree_depth = 10;
  double max_energy_error = 1000;
  int steps_per_leaf = 1;
};
struct NutsStep {
  State state;
  // The logarithm of the mean of the leaves' Metropolis probabilities.
  Tensor log_acceptance;
  Tensor steps, moved, reached_max_depth, diverged;
  // The log density less the kinetic energy.
  Tensor log_joint;
};
NutsStep nuts(const LogDensity& density, const State& from, const Tensors& step_sizes,
              const NutsOptions& options, const Tensor& key);

// Step size adaptation. The leading axes of `log_acceptance` run over the chains that share a step
// size. `step` counts the earlier calls, and once it reaches `adaptation_steps` the step size stays
// fixed.
struct Tuning {
  Tensor step, adaptation_steps, target_acceptance;
};
// Multiplies or divides by 1 + rate.
Tensor adapt_simply(const Tensor& step_size, const Tensor& log_acceptance, const Tuning& tuning,
                    const Tensor& rate);

// The parameters of Hoffman and Gelman's dual averaging: mu, gamma, t0 and kappa, in that order.
struct Averaging {
  Tensor log_centre, shrinkage, delay, decay;
};
struct AveragedStep {
  Tensor step_size, log_average, error_sum;
};
AveragedStep adapt_by_dual_averaging(const AveragedStep& last, const Tensor& log_acceptance,
                                     const Tuning& tuning, const Averaging& averaging);

// The running mean and variance that a mass matrix comes from. The samples lie along a first axis.
struct Moments {
  Tensor count, mean, squared_deviations;
};
Moments add_to_moments(const Moments& earlier, const Tensor& samples);

// Diagnostics of draws along the first axis. Unlike those of diagnostics.h, they take no ranks.

// At each lag up to `max_lag`, the mean product of the deviations from the mean.
Tensor autocovariance(const Tensor& draws, std::optional<std::int64_t> max_lag = {});

// Where the sum of the autocorrelations ends.
struct LagFilter {
  std::optional<std::int64_t> max_lag;
  std::optional<double> threshold = 0;
  // Replaces the threshold: the sum ends before the first pair of lags whose sum is negative.
  bool by_pairs = false;
};
// With `across_chains`, axis 1 holds chains, which are taken together.
Tensor effective_sample_size(const Tensor& draws, const LagFilter& filter, bool across_chains);
// Brooks and Gelman's ratio of variances, of which no root is taken. Axis 1 holds the chains.
Tensor potential_scale_reduction(const Tensor& draws, bool split_chains);

}  // namespace steppe::mcmc::lockstep
