// Hamiltonian dynamics, and their integrators.
#pragma once

#include "mcmc/density.h"
#include "mcmc/metric.h"
#include "mcmc/random.h"

namespace steppe::mcmc {

// A point in phase space. The momentum is in the metric's standardised coordinates, where it equals
// the velocity.
struct PhasePoint {
  Point point;
  Vector momentum;
  // The gradient in the standardised coordinates. Empty under a diagonal metric, whose kernels
  // scale the gradient as they go.
  Vector force;
  double energy = 0;
};

class Hamiltonian {
 public:
  Hamiltonian(Density& density, const Metric& metric, Integrator integrator)
      : density_(density), metric_(metric), integrator_(integrator) {}

  Density& density() const { return density_; }

  // Starts a trajectory at the point, with a fresh momentum.
  PhasePoint launch(const Point& point, Random& random) const;
  // Takes one step of the integrator. A negative step goes back in time.
  PhasePoint integrate(const PhasePoint& from, double step) const;
  // The point that a standardised velocity leads to in the time `step`.
  Point drift(const Point& from, const Vector& velocity, double step) const;

 private:
  // `to` must have a vector for its momentum. It may be the same object as `from`.
  void kick_and_drift(const PhasePoint& from, double kick, double time, PhasePoint& to) const;
  Vector force_at(const Point& point) const;

  Density& density_;
  const Metric& metric_;
  Integrator integrator_;
};

}  // namespace steppe::mcmc
