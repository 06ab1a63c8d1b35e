// R-hat and the effective sample size of one series of draws.
#pragma once

#include <cstdint>
#include <vector>

namespace steppe::mcmc::diagnostics {

// Holds one series as the halves of all chains, one after another. Its buffers are reused for the
// next series.
class HalfChains {
 public:
  // `length` is 2 or more.
  HalfChains(std::int64_t count, std::int64_t length);

  // Where the caller writes a series.
  std::vector<double>& values() { return values_; }
  // Centres each half in place. Call it once after writing, and before `rhat` and `ess`.
  void centre();

  double rhat() const;
  double ess();

 private:
  // The mean autocovariance of the halves. Lags must be asked for in ascending order.
  double autocovariance(std::int64_t lag);
  void transform_all_lags();

  std::int64_t count_;
  std::int64_t length_;
  std::vector<double> values_;
  std::vector<double> means_;
  // Empty until so many lags are needed that a Fourier transform costs less.
  std::vector<double> all_lags_;
  bool constant_ = false;
  // The mean variance within a half, and the estimate that adds the variance between them.
  double within_ = 0;
  double pooled_ = 0;
};

// The sum of a[i] * b[i], and of a[i], in an order that vectorises.
double inner_product(const double* a, const double* b, std::int64_t count);
double total(const double* a, std::int64_t count);

}  // namespace steppe::mcmc::diagnostics
