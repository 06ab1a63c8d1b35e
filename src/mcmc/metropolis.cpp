// The kernels that make a single proposal (random walk and HMC), and the search for a step size.
#include <cmath>

#include "mcmc/transition.h"

namespace steppe::mcmc {

Statistics random_walk(const Hamiltonian& system, Point& point, double step, Random& random) {
  const Vector velocity = system.density().new_vector();
  random.fill_normal(velocity.data(), system.density().size());
  const Point proposal = system.drift(point, velocity, step);
  const double acceptance = rules::metropolis_chance(proposal.log_density - point.log_density);
  if (random.uniform() < acceptance) point = proposal;
  return {.acceptance = acceptance};
}

Statistics hmc(const Hamiltonian& system, Point& point, double step, std::int64_t steps,
               Random& random) {
  PhasePoint phase = system.launch(point, random);
  Statistics statistics{.energy = phase.energy};
  while (statistics.steps < steps) {
    phase = system.integrate(phase, step);
    ++statistics.steps;
    statistics.diverged = rules::diverges(phase.energy - statistics.energy);
    statistics.was_unstable = statistics.diverged && std::isfinite(phase.energy);
    if (statistics.diverged) return statistics;
  }
  statistics.acceptance = rules::metropolis_chance(statistics.energy - phase.energy);
  if (random.uniform() < statistics.acceptance) {
    point = phase.point;
    statistics.energy = phase.energy;
  }
  return statistics;
}

double search_step_size(const Hamiltonian& system, const Point& point, double step,
                        Random& random) {
  const PhasePoint start = system.launch(point, random);
  rules::Search search{.size = step, .trial = step};
  while (!search.is_over)
    search = after_trial(search, system.integrate(start, search.trial).energy - start.energy);
  return search.size;
}

}  // namespace steppe::mcmc
