// Convergence diagnostics of Markov chains, as defined by Vehtari, Gelman, Simpson, Carpenter and
// Bürkner (2021). Every chain is split in halves, so one alone will do.
//
// Each function takes an array of shape (chains, draws, ...), works on the pool, and gives one
// result for each quantity, in C order. Results are NaN if a draw is not finite, or if chains have
// fewer than 4 draws. A constant has an R-hat of NaN, and all of its draws count as effective.
#pragma once

#include <vector>

#include "steppe/tensor.h"

namespace steppe::mcmc {

// The larger of two R-hats: that of the normalised ranks of the draws, and that of the normalised
// ranks of their distances from the median.
std::vector<double> rhat(const ArrayView& draws);
// The effective sample size of the normalised ranks.
std::vector<double> ess_bulk(const ArrayView& draws);
// The smaller of the effective sample sizes of the 5% and 95% quantiles.
std::vector<double> ess_tail(const ArrayView& draws);
// The Monte Carlo standard errors of the mean and of the standard deviation.
std::vector<double> mcse_mean(const ArrayView& draws);
std::vector<double> mcse_sd(const ArrayView& draws);

struct Summary {
  double mean;
  double sd;
  double q5;
  double median;
  double q95;
  double mcse_mean;
  double mcse_sd;
  double ess_bulk;
  double ess_tail;
  double rhat;
};
// All the diagnostics at once, which is cheaper than one by one. The fields from `mean` to `q95`
// need only one draw.
std::vector<Summary> summarize(const ArrayView& draws);

struct Mixing {
  double rhat;
  double ess;
};
// R-hat and effective sample size of the values instead of their ranks. It is several times
// cheaper, but less reliable for heavy tails.
std::vector<Mixing> quick_mixing(const ArrayView& draws);

}  // namespace steppe::mcmc
