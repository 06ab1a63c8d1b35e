#include "mcmc/hamiltonian.h"

#include <algorithm>
#include <cmath>

namespace steppe::mcmc {

Phase Hamiltonian::launch(const Point& point, Random& random) const {
  Phase phase{point, density_.new_vector(), metric_.is_diagonal() ? Vector() : force_at(point)};
  double* const momentum = phase.momentum.data();
  random.fill_normal(momentum, density_.size());
  double squares = 0;
  density_.kernels().project(density_.size(), 1, momentum, momentum, &squares);
  phase.energy = squares / 2 - point.log_density;
  return phase;
}

Phase Hamiltonian::leapfrog(const Phase& from, double step) const {
  const cpu::SamplingKernels& kernels = density_.kernels();
  const std::int64_t n = density_.size();
  Phase to{.momentum = density_.new_vector()};
  double* const momentum = to.momentum.data();
  double squares = 0;
  if (metric_.is_diagonal()) {
    const double* const scale = metric_.scale.data();
    Vector position = density_.new_vector();
    kernels.kick_and_drift(n, step, scale, from.point.gradient.data(), from.momentum.data(),
                           from.point.position.data(), momentum, position.data());
    to.point = density_.at(std::move(position));
    squares = kernels.add_product(n, momentum, step / 2, to.point.gradient.data(), scale, momentum);
  } else {
    kernels.add_product(n, from.momentum.data(), step / 2, from.force.data(), nullptr, momentum);
    to.point = drift(from.point, to.momentum, step);
    to.force = force_at(to.point);
    squares = kernels.add_product(n, momentum, step / 2, to.force.data(), nullptr, momentum);
  }
  to.energy = squares / 2 - to.point.log_density;
  return to;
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

bool diverges(double energy_error) {
  constexpr double kLargestError = 1000;
  return !std::isfinite(energy_error) || energy_error > kLargestError;
}

}  // namespace steppe::mcmc
