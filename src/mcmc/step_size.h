// Tuning the step size towards an acceptance rate.
#pragma once

#include "mcmc/hamiltonian.h"
#include "steppe/mcmc.h"

namespace steppe::mcmc {

class StepSizeTuner {
 public:
  StepSizeTuner(StepAdaptation method, double first) : method_(method), first_(first) {}

  // The size for the next iteration, and the one to keep if tuning ends now.
  double current() const;
  double settled() const;

  void observe(double acceptance, double target);
  // Leaves the sizes so far out of the settled one, as they were for another metric.
  void restart_average() { averaged_ = 0; }

 private:
  StepAdaptation method_;
  double first_;
  // These two are relative to the first size.
  double log_size_ = 0, log_average_ = 0;
  double excess_ = 0, observed_ = 0, averaged_ = 0;
};

// Doubles or halves `step` to where one step from `point` is accepted about half the time.
double search_step_size(const Hamiltonian& system, const Point& point, double step, Random& random);

}  // namespace steppe::mcmc
