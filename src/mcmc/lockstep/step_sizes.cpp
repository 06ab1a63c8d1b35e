// The adaptation of step sizes, and of their scale in each coordinate.
#include "ops/common.h"
#include "steppe/manipulation.h"
#include "steppe/math.h"
#include "steppe/reduction.h"
#include "steppe/transitions.h"

namespace steppe::mcmc::lockstep {

using namespace ops;

namespace {

// Appends axes of length 1 to `x`, so that it broadcasts along the leading axes of `like`.
Tensor leading(const Tensor& x, const Tensor& like) {
  return expand_dims(x, axis_range(x.rank(), std::max(x.rank(), like.rank())));
}

}  // namespace

Tensor adapt_simply(const Tensor& step_size, const Tensor& log_acceptance, const Tuning& tuning,
                    const Tensor& rate) {
  const Tensor factor = 1 + astype(rate, step_size.dtype());
  const Tensor grows = greater(log_acceptance, log(tuning.target_acceptance));
  const Tensor next = where(leading(grows, step_size), step_size * factor, step_size / factor);
  return where(less(tuning.step, tuning.adaptation_steps), next, step_size);
}

AveragedStep adapt_by_dual_averaging(const AveragedStep& last, const Tensor& log_acceptance,
                                     const Tuning& tuning, const Averaging& averaging) {
  const DType dtype = last.step_size.dtype();
  const Tensor count = tuning.step + 1, t = astype(count, dtype);
  const Tensor error_sum =
      last.error_sum + astype(tuning.target_acceptance - exp(log_acceptance), dtype);
  const Tensor gain = sqrt(t) / ((t + averaging.delay) * averaging.shrinkage);
  const Tensor log_size = averaging.log_centre - leading(error_sum, last.step_size) * gain;
  const Tensor share = power(t, -averaging.decay);
  const Tensor log_average = share * log_size + (1 - share) * last.log_average;
  const Tensor is_over = greater(count, tuning.adaptation_steps);
  const Tensor size = exp(where(less(count, tuning.adaptation_steps), log_size, log_average));
  return {where(is_over, last.step_size, size), where(is_over, last.log_average, log_average),
          error_sum};
}

Moments add_to_moments(const Moments& earlier, const Tensor& samples) {
  const Tensor deviations = samples - earlier.mean;
  const Tensor total = sum(deviations, 0);
  const Tensor count = earlier.count + samples.shape()[0];
  const Tensor centre = earlier.mean + total / count;
  return {count, centre, earlier.squared_deviations + sum(deviations * (samples - centre), 0)};
}

}  // namespace steppe::mcmc::lockstep
