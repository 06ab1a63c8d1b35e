#include "mcmc/step_size.h"

#include <algorithm>
#include <cmath>

namespace steppe::mcmc {

double StepSizeTuner::current() const { return first_ * std::exp(log_size_); }
double StepSizeTuner::settled() const { return first_ * std::exp(log_average_); }

void StepSizeTuner::observe(double acceptance, double target) {
  // An improper density accepts any step, and a broken one none. The size stays a normal number.
  constexpr double kLogRange = 100;
  ++observed_;
  if (method_ == StepAdaptation::Simple) {
    log_size_ += (acceptance - target) * 2 / std::sqrt(observed_);
  } else if (method_ == StepAdaptation::DualAveraging) {
    // Hoffman and Gelman's scheme, damped twice as much: a size that swings less ends nearer
    // the target, and wastes fewer steps on the way.
    constexpr double kShrinkage = 0.1;
    constexpr double kDelay = 10;
    excess_ += acceptance - target;
    log_size_ = excess_ * std::sqrt(observed_) / (kShrinkage * (observed_ + kDelay));
  }
  log_size_ = std::clamp(log_size_, -kLogRange, kLogRange);
  log_average_ += (log_size_ - log_average_) * std::pow(++averaged_, -0.75);
}

double search_step_size(const Hamiltonian& system, const Point& point, double step,
                        Random& random) {
  constexpr int kMostTrials = 60;
  const Phase start = system.launch(point, random);
  const auto is_accepted = [&](double size) {
    const double error = system.integrate(start, size).energy - start.energy;
    return std::isfinite(error) && error < std::log(2.0);
  };
  const bool grows = is_accepted(step);
  for (int trial = 0; trial < kMostTrials; ++trial) {
    const double next = grows ? step * 2 : step / 2;
    if (is_accepted(next) != grows) return std::min(step, next);
    step = next;
  }
  return step;
}

}  // namespace steppe::mcmc
