// The kernels: each takes a chain from one point to the next.
#pragma once

#include <cstdint>

#include "mcmc/hamiltonian.h"

namespace steppe::mcmc {

using rules::Statistics;

// These update `point`. The caller fills in the log density and the step size of the statistics.
Statistics random_walk(const Hamiltonian& system, Point& point, double step, Random& random);
Statistics hmc(const Hamiltonian& system, Point& point, double step, std::int64_t steps,
               Random& random);
Statistics nuts(const Hamiltonian& system, Point& point, double step, int max_depth,
                int max_halvings, Random& random);

// Doubles or halves `step` until one step from `point` is accepted about half the time.
double search_step_size(const Hamiltonian& system, const Point& point, double step, Random& random);

}  // namespace steppe::mcmc
