#include "mcmc/hamiltonian.h"

#include <algorithm>
#include <cmath>

namespace steppe::mcmc {

PhasePoint Hamiltonian::launch(const Point& point, Random& random) const {
  PhasePoint phase{point, density_.new_vector(),
                   metric_.is_diagonal() ? Vector() : force_at(point)};
  double* const momentum = phase.momentum.data();
  random.fill_normal(momentum, density_.size());
  double squares = 0;
  density_.kernels().project(density_.size(), 1, momentum, momentum, &squares);
  phase.energy = squares / 2 - point.log_density;
  return phase;
}

PhasePoint Hamiltonian::integrate(const PhasePoint& from, double step) const {
  const bool is_leapfrog = integrator_ == Integrator::Leapfrog;
  const double outer_kick = rules::outer_kick(!is_leapfrog) * step;
  PhasePoint to{.momentum = density_.new_vector()};
  kick_and_drift(from, outer_kick, is_leapfrog ? step : step / 2, to);
  if (!is_leapfrog) {
    // Outside the support the gradient means nothing, and the model may fail if it is run further.
    to.energy = -to.point.log_density;
    if (!std::isfinite(to.energy)) return to;
    kick_and_drift(to, step - 2 * outer_kick, step / 2, to);
  }
  const bool is_diagonal = metric_.is_diagonal();
  const double squares = density_.kernels().add_product(
      density_.size(), to.momentum.data(), outer_kick,
      (is_diagonal ? to.point.gradient : to.force).data(),
      is_diagonal ? metric_.scale.data() : nullptr, to.momentum.data());
  to.energy = squares / 2 - to.point.log_density;
  return to;
}

void Hamiltonian::kick_and_drift(const PhasePoint& from, double kick, double time,
                                 PhasePoint& to) const {
  const cpu::SamplingKernels& kernels = density_.kernels();
  const std::int64_t n = density_.size();
  if (metric_.is_diagonal()) {
    Vector position = density_.new_vector();
    kernels.kick_and_drift(n, kick, time, metric_.scale.data(), from.point.gradient.data(),
                           from.momentum.data(), from.point.position.data(), to.momentum.data(),
                           position.data());
    to.point = density_.at(std::move(position));
  } else {
    kernels.add_product(n, from.momentum.data(), kick, from.force.data(), nullptr,
                        to.momentum.data());
    to.point = drift(from.point, to.momentum, time);
    to.force = force_at(to.point);
  }
}

Point Hamiltonian::drift(const Point& from, const Vector& velocity, double step) const {
  Vector position = density_.new_vector();
  std::copy_n(velocity.data(), density_.size(), position.data());
  metric_.stretch(density_.kernels(), position.data());
  density_.kernels().add_product(density_.size(), from.position.data(), step, position.data(),
                                 metric_.scale.data(), position.data());
  return density_.at(std::move(position));
}

Vector Hamiltonian::force_at(const Point& point) const {
  Vector force = density_.new_vector();
  density_.kernels().add_product(density_.size(), nullptr, 1, point.gradient.data(),
                                 metric_.scale.data(), force.data());
  metric_.stretch(density_.kernels(), force.data());
  return force;
}

}  // namespace steppe::mcmc
