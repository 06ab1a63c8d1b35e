#include "mcmc/metric_window.h"

#include <algorithm>
#include <cmath>
#include <utility>

namespace steppe::mcmc {

namespace {

// Fitting directions takes time cubic in the rows, and four times their memory. The bounds are
// estimates.
std::int64_t most_rows(MetricKind kind, std::int64_t size) {
  constexpr std::int64_t kMostElements = std::int64_t{1} << 21;
  if (kind == MetricKind::Diagonal) return 0;
  const std::int64_t for_low_rank = std::clamp<std::int64_t>(kMostElements / size, 32, 320);
  return for_low_rank + (kind == MetricKind::Dense ? 2 * size : 0);
}

}  // namespace

std::int64_t most_directions(MetricKind kind, std::int64_t size) {
  return kind == MetricKind::Identity ? 0 : std::min(size, 2 * most_rows(kind, size));
}

MetricWindow::MetricWindow(MetricKind kind, std::int64_t size, bool has_gradient,
                           std::int64_t length)
    : kind_(kind),
      has_gradient_(has_gradient),
      length_(length),
      rows_(std::min(length, most_rows(kind, size))),
      draws_(size),
      gradients_(has_gradient ? size : 1) {
  draws_.rows.values.reserve(rows_ * size);
  if (has_gradient) gradients_.rows.values.reserve(rows_ * size);
}

void MetricWindow::Series::add(const double* values, double count, bool keep_row) {
  const double weight = 1 / count;
  for (std::int64_t i = 0; i < rows.width; ++i) {
    const double deviation = values[i] - mean[i];
    mean[i] += weight * deviation;
    squares[i] += deviation * (values[i] - mean[i]);
  }
  if (keep_row) rows.values.insert(rows.values.end(), values, values + rows.width);
}

void MetricWindow::Series::standardise(const std::vector<double>& scale, bool divide) {
  for (std::int64_t row = 0; row < rows.count(); ++row) {
    for (std::int64_t i = 0; i < rows.width; ++i) {
      const double deviation = rows[row][i] - mean[i];
      rows[row][i] = divide ? deviation / scale[i] : deviation * scale[i];
    }
  }
}

void MetricWindow::add(const double* position, const double* gradient) {
  ++count_;
  const double coordinate = position[0];
  if (std::exchange(last_coordinate_, coordinate) != coordinate && count_ > 1) ++moves_;
  const bool keep_row = count_ * rows_ / length_ > draws_.rows.count();
  draws_.add(position, static_cast<double>(count_), keep_row);
  if (has_gradient_) gradients_.add(gradient, static_cast<double>(count_), keep_row);
}

void MetricWindow::improve(Metric& metric) {
  if (moves_ < 2) return;
  const double cutoff = kind_ == MetricKind::Dense ? 1 : 2;
  has_gradient_ ? improve_from_gradients(metric, cutoff) : improve_from_draws(metric, cutoff);
}

// For a normal posterior, the draws spread as the scale and the gradients as its inverse, even over
// a short path. So their ratio gives the scale.
void MetricWindow::improve_from_gradients(Metric& metric, double cutoff) {
  constexpr double kLongestReach = 1e6;
  for (std::size_t i = 0; i < metric.scale.size(); ++i) {
    double scale = std::sqrt(std::sqrt(draws_.squares[i] / gradients_.squares[i]));
    // Where the log density is flat or linear, the gradient does not vary and says nothing about
    // the scale.
    const double spread = std::sqrt(draws_.squares[i] / static_cast<double>(count_));
    if (!(scale < kLongestReach * spread)) scale = std::max(spread, metric.scale[i]);
    if (std::isnormal(scale)) metric.scale[i] = scale;
  }
  if (rows_ == 0) return;
  draws_.standardise(metric.scale, /*divide=*/true);
  gradients_.standardise(metric.scale, /*divide=*/false);
  fit_directions(draws_.rows, gradients_.rows, cutoff, metric);
}

// A random walk needs a number of moves in proportion to the coordinates before its spread means
// much, so the estimate is shrunk. Only the scales' ratios change, which keeps the step size about
// right.
void MetricWindow::improve_from_draws(Metric& metric, double cutoff) {
  const auto size = static_cast<double>(metric.scale.size());
  const auto moves = static_cast<double>(moves_);
  std::vector<double> spread, log_ratio;
  double mean_log_ratio = 0;
  for (std::size_t i = 0; i < metric.scale.size(); ++i) {
    spread.push_back(std::sqrt(draws_.squares[i] / static_cast<double>(count_)));
    if (!std::isnormal(spread[i])) return;
    log_ratio.push_back(std::log(spread[i] / metric.scale[i]));
    mean_log_ratio += log_ratio[i] / size;
  }
  const double trust = moves / (moves + 2 * size);
  for (std::size_t i = 0; i < metric.scale.size(); ++i) {
    metric.scale[i] *= std::exp(trust * (log_ratio[i] - mean_log_ratio));
  }
  if (rows_ == 0) return;
  draws_.standardise(spread, /*divide=*/true);
  fit_directions(draws_.rows, size * size / (moves + size * size), cutoff, metric);
}

}  // namespace steppe::mcmc
