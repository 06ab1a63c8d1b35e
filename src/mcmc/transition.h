// The kernels: each takes a chain from one point to the next.
#pragma once

#include <cstdint>

#include "mcmc/hamiltonian.h"

namespace steppe::mcmc {

struct Statistics {
  double log_density = 0;
  // The mean of the Metropolis probabilities, which the step size is tuned on.
  double acceptance = 0;
  double step_size = 0;
  double energy = 0;
  std::int64_t steps = 0;
  std::int64_t tree_depth = 0;
  bool diverged = false;
  // Whether it did so with a finite energy, and so not by leaving the support.
  bool was_unstable = false;
  bool reached_max_depth = false;
};

// These replace `point`, and leave the log density and the step size for the caller to note.
Statistics random_walk(const Hamiltonian& system, Point& point, double step, Random& random);
Statistics hmc(const Hamiltonian& system, Point& point, double step, std::int64_t steps,
               Random& random);
Statistics nuts(const Hamiltonian& system, Point& point, double step, int max_depth,
                Random& random);

}  // namespace steppe::mcmc
