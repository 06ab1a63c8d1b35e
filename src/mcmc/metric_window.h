// Estimating a metric from one window of the warm-up.
#pragma once

#include <cstdint>
#include <vector>

#include "mcmc/directions.h"
#include "steppe/mcmc.h"

namespace steppe::mcmc {

// An upper bound on the directions of a metric of that kind.
std::int64_t most_directions(MetricKind kind, std::int64_t size);

class MetricWindow {
 public:
  // For `length` points of `size` coordinates. The kind is Diagonal, LowRank or Dense.
  MetricWindow(MetricKind kind, std::int64_t size, bool has_gradient, std::int64_t length);

  void add(const double* position, const double* gradient);
  // Updates the metric, and may be called only once. Whatever the window cannot estimate, for
  // instance because the chain has not moved, stays as it is.
  void improve(Metric& metric);

 private:
  // Running means and sums of squared deviations, and evenly spaced rows from which to fit
  // directions.
  struct Series {
    explicit Series(std::int64_t size) : mean(size), squares(size), rows(0, size) {}
    void add(const double* values, double count, bool keep_row);
    void standardise(const std::vector<double>& scale, bool divide);

    std::vector<double> mean, squares;
    Rows rows;
  };

  void improve_from_gradients(Metric& metric, double cutoff);
  void improve_from_draws(Metric& metric, double cutoff);

  MetricKind kind_;
  bool has_gradient_;
  std::int64_t length_;
  // How many of the points are kept as rows.
  std::int64_t rows_;
  std::int64_t count_ = 0;
  std::int64_t moves_ = 0;
  double last_coordinate_ = 0;
  Series draws_, gradients_;
};

}  // namespace steppe::mcmc
