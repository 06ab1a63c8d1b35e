// The warm-up: when the metric is estimated, and when the step size starts afresh.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "mcmc/metric_window.h"
#include "mcmc/step_size.h"
#include "mcmc/transition.h"

namespace steppe::mcmc {

// Windows that double in length each give a metric, and the last part tunes the step size alone.
class Warmup {
 public:
  // Sets the first metric. No option is Auto or left to its default, except for the step size
  // and the acceptance rate.
  Warmup(const Options& options, Density& density, const Point& start, Metric& metric,
         Random& random);

  // For the next iteration. Once the warm-up is over, the size to keep.
  double step_size() const;
  int max_tree_depth() const;

  void observe(Density& density, const Point& point, const Statistics& statistics, Random& random);

 private:
  double target_acceptance() const;
  void heed_divergence(const Statistics& statistics);
  void restart_step_size(Density& density, const Point& point, Random& random);
  void open_window(const Density& density);

  const Options& options_;
  Metric& metric_;
  double wanted_acceptance_;
  std::int64_t iteration_ = 0;
  // Of the windows still to end, the last first.
  std::vector<std::int64_t> window_ends_;
  std::optional<MetricWindow> window_;
  StepSizeTuner tuner_;
};

}  // namespace steppe::mcmc
