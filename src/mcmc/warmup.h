// The warm-up: when the metric is estimated, and when the step size starts afresh.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "mcmc/metric_window.h"
#include "mcmc/rules.h"

namespace steppe::mcmc {

// The warm-up is a series of windows that double in length, each of which gives a new metric. A
// final part tunes only the step size.
class Warmup {
 public:
  // Sets the first metric. `gradient` is that at the starting point, or null. The options must have
  // been resolved: only the step size and the acceptance rate may be unset.
  Warmup(const Options& options, std::int64_t size, const double* gradient, Metric& metric);

  const rules::Regime& regime() const { return regime_; }
  // The current window, to which the caller adds the point of every iteration. Null in the final
  // part.
  MetricWindow* window() { return window_ ? &*window_ : nullptr; }
  // Call it after the regime's last iteration. If the regime was a window, the metric is updated.
  void end_regime();

  // The code that makes the iterations updates `tuning` after each. If `wants_search` is set, it
  // searches for a step size before the next.
  rules::Tuning tuning;
  bool wants_search = false;

 private:
  void begin_regime();
  void restart_step_size();

  const Options& options_;
  Metric& metric_;
  bool has_gradient_;
  // The ends of the remaining windows, the last first.
  std::vector<std::int64_t> window_ends_;
  std::optional<MetricWindow> window_;
  rules::Regime regime_{};
};

}  // namespace steppe::mcmc
