#include "mcmc/warmup.h"

#include <algorithm>
#include <cmath>

namespace steppe::mcmc {
namespace {

// Until then the chain is finding the posterior, and each metric may differ widely from the last.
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
  // The best for a standard normal (Roberts, Gelman and Gilks, 1997).
  const double for_random_walk = 2.38 / std::sqrt(static_cast<double>(size));
  return options.step_size.value_or(options.kernel == Kernel::RandomWalk ? for_random_walk : 0.25);
}

}  // namespace

Warmup::Warmup(const Options& options, Density& density, const Point& start, Metric& metric,
               Random& random)
    : options_(options),
      metric_(metric),
      wanted_acceptance_(
          options.target_accept.value_or(options.kernel == Kernel::RandomWalk ? 0.234 : 0.85)),
      window_ends_(window_ends(options)),
      tuner_(options.adapt_step, first_step_size(options, density.size())) {
  metric = {.scale = std::vector<double>(density.size(), 1)};
  if (density.has_gradient() && !window_ends_.empty()) {
    // Steep coordinates are likely to be narrow ones.
    for (std::int64_t i = 0; i < density.size(); ++i) {
      metric.scale[i] = 1 / std::sqrt(std::hypot(1, start.gradient.data()[i]));
    }
  }
  if (!options.step_size) restart_step_size(density, start, random);
  open_window(density);
}

double Warmup::step_size() const {
  return iteration_ < options_.warmup ? tuner_.current() : tuner_.settled();
}

// A long trajectory under a poor metric costs much more than the next metric would. Depths of
// 4, 5 and 6 were counted on the models of bench/, and 4 took the fewest gradients.
int Warmup::max_tree_depth() const {
  const int early_depth = options_.integrator == Integrator::TwoStage ? 3 : 4;
  const bool limited = window_ && iteration_ < early_iterations(options_);
  return limited ? std::min(early_depth, options_.max_tree_depth) : options_.max_tree_depth;
}

// The rate that is asked for is a margin against divergences, which do no harm while only the
// metric is wanted. This takes 0.85 to about 0.65, the most efficient rate (Beskos et al., 2013).
double Warmup::target_acceptance() const {
  const bool is_hasty = window_ && options_.kernel != Kernel::RandomWalk;
  return is_hasty ? std::pow(wanted_acceptance_, 2.5) : wanted_acceptance_;
}

// Does what a user would on seeing divergences. Early ones and those of a trial step that is
// unusually long say little, and a shorter step cannot cure those at the edge of the support.
void Warmup::heed_divergence(const Statistics& statistics) {
  constexpr double kHighestRate = 0.99;
  if (!statistics.was_unstable || options_.target_accept ||
      iteration_ <= 2 * early_iterations(options_) || statistics.step_size > 1.2 * tuner_.settled())
    return;
  wanted_acceptance_ = std::min(kHighestRate, 1 - 0.6 * (1 - wanted_acceptance_));
}

void Warmup::observe(Density& density, const Point& point, const Statistics& statistics,
                     Random& random) {
  ++iteration_;
  heed_divergence(statistics);
  tuner_.observe(statistics.acceptance, target_acceptance());
  if (!window_) return;
  window_->add(point);
  if (iteration_ < window_ends_.back()) return;
  window_->improve(metric_);
  window_ends_.pop_back();
  open_window(density);
  tuner_.restart_average();
  if (iteration_ <= early_iterations(options_) || !density.has_gradient())
    restart_step_size(density, point, random);
}

void Warmup::restart_step_size(Density& density, const Point& point, Random& random) {
  if (options_.adapt_step == StepAdaptation::Fixed) return;
  const double last = tuner_.settled();
  const double found =
      density.has_gradient()
          ? search_step_size({density, metric_, options_.integrator}, point, last, random)
          : last;
  tuner_ = {options_.adapt_step, found};
}

void Warmup::open_window(const Density& density) {
  window_.reset();
  if (window_ends_.empty()) return;
  window_.emplace(options_.metric, density.size(), density.has_gradient(),
                  window_ends_.back() - iteration_);
}

}  // namespace steppe::mcmc
