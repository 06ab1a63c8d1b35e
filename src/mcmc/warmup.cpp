#include "mcmc/warmup.h"

#include <algorithm>
#include <cmath>
#include <limits>

namespace steppe::mcmc {
namespace {

// During these iterations the chain is still finding the posterior, and each metric may differ
// widely from the last.
std::int64_t early_iterations(const Options& options) { return options.warmup * 3 / 20; }

std::vector<std::int64_t> window_ends(const Options& options) {
  std::vector<std::int64_t> ends;
  if (options.metric == MetricKind::Identity) return ends;
  const std::int64_t shortest = options.kernel == Kernel::RandomWalk ? 40 : 5;
  const std::int64_t last_part = std::max<std::int64_t>(options.warmup * 3 / 20, 10);
  for (std::int64_t end = options.warmup - last_part; end >= shortest;) {
    ends.push_back(end);
    end = std::min(end / 2, end - shortest);
  }
  return ends;
}

double first_step_size(const Options& options, std::int64_t size) {
  // The optimal step for a standard normal (Roberts, Gelman and Gilks, 1997).
  const double for_random_walk = 2.38 / std::sqrt(static_cast<double>(size));
  return options.step_size.value_or(options.kernel == Kernel::RandomWalk ? for_random_walk : 0.25);
}

}  // namespace

Warmup::Warmup(const Options& options, std::int64_t size, const double* gradient, Metric& metric)
    : tuning(rules::tuning_from(
          first_step_size(options, size),
          options.target_accept.value_or(options.kernel == Kernel::RandomWalk ? 0.234 : 0.85))),
      options_(options),
      metric_(metric),
      has_gradient_(gradient != nullptr),
      window_ends_(window_ends(options)) {
  metric = {.scale = std::vector<double>(size, 1)};
  if (has_gradient_ && !window_ends_.empty()) {
    // Steep coordinates are likely to be narrow ones.
    for (std::int64_t i = 0; i < size; ++i)
      metric.scale[i] = 1 / std::sqrt(std::hypot(1, gradient[i]));
  }
  if (!options.step_size) restart_step_size();
  begin_regime();
}

void Warmup::begin_regime() {
  const bool in_window = !window_ends_.empty();
  const std::int64_t end = in_window ? window_ends_.back() : options_.warmup;
  window_.reset();
  if (in_window)
    window_.emplace(options_.metric, std::ssize(metric_.scale), has_gradient_, end - regime_.end);
  // A long trajectory under a poor metric costs much more than reaching the next metric would.
  // Depths of 4, 5 and 6 were compared on the models of bench/, and 4 took the fewest gradients.
  const int early_depth = options_.integrator == Integrator::TwoStage ? 3 : 4;
  // Early divergences say little, and a target rate that the user has chosen is never changed.
  const std::int64_t heeds_after = options_.target_accept ? std::numeric_limits<std::int64_t>::max()
                                                          : 2 * early_iterations(options_);
  regime_ = {.end = end,
             .early_end = in_window ? early_iterations(options_) : 0,
             .early_depth = std::min(early_depth, options_.max_tree_depth),
             .max_depth = options_.max_tree_depth,
             .max_halvings = in_window ? 0 : options_.max_halvings.value_or(0),
             .heeds_after = heeds_after,
             .is_hasty = in_window && has_gradient_,
             .tunes_simply = options_.adapt_step == StepAdaptation::Simple,
             .tunes_by_dual_averaging = options_.adapt_step == StepAdaptation::DualAveraging};
}

void Warmup::end_regime() {
  if (!window_) return;
  window_->improve(metric_);
  window_ends_.pop_back();
  // The step sizes so far were for another metric, so their average starts again.
  tuning.averaged = 0;
  if (regime_.end <= early_iterations(options_) || !has_gradient_) restart_step_size();
  begin_regime();
}

void Warmup::restart_step_size() {
  if (options_.adapt_step == StepAdaptation::Fixed) return;
  tuning = rules::tuning_from(settled_size(tuning), tuning.wanted_acceptance);
  wants_search = has_gradient_;
}

}  // namespace steppe::mcmc
