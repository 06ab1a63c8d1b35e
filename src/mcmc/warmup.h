// The warm-up: when the metric is estimated, and when the step size starts afresh.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "mcmc/metric_window.h"
#include "mcmc/rules.h"

namespace steppe::mcmc {

// Windows that double in length each give a metric, and the last part tunes the step size alone.
class Warmup {
 public:
  // Sets the first metric. The gradient is that at the start, or null. No option is Auto or left to
  // its default, except for the step size and the acceptance rate.
  Warmup(const Options& options, std::int64_t size, const double* gradient, Metric& metric);

  const rules::Regime& regime() const { return regime_; }
  // Null in the last part. It takes the point of every iteration.
  MetricWindow* window() { return window_ ? &*window_ : nullptr; }
  // Once the regime's iterations are over. A window then gives its metric.
  void end_regime();

  // Whoever makes the iterations tunes this after each, and searches before the next if asked to.
  rules::Tuning tuning;
  bool wants_search = false;

 private:
  void begin_regime();
  void restart_step_size();

  const Options& options_;
  Metric& metric_;
  bool has_gradient_;
  // Of the windows still to end, the last first.
  std::vector<std::int64_t> window_ends_;
  std::optional<MetricWindow> window_;
  rules::Regime regime_{};
};

}  // namespace steppe::mcmc
