#include "mcmc/diagnostics/half_chains.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <functional>
#include <limits>
#include <numeric>

#include "graph/numerics/fourier.h"

namespace steppe::mcmc::diagnostics {
namespace {

// Chains that mix well need only a few lags. By estimate, computing this many directly costs as
// much as the transforms.
constexpr std::int64_t kDirectLags = 200;

template <class Term>
double sum_of(std::int64_t count, Term term) {
  constexpr int kLanes = 16;
  std::array<double, kLanes> sums{};
  std::int64_t i = 0;
  for (; i + kLanes <= count; i += kLanes) {
#pragma GCC unroll 16
    for (int lane = 0; lane < kLanes; ++lane) sums[lane] += term(i + lane);
  }
  double rest = 0;
  for (; i < count; ++i) rest += term(i);
  return std::accumulate(sums.begin(), sums.end(), rest);
}

// Gives the real parts, and then the imaginary ones.
void fourier_transform(const std::vector<double>& real, const std::vector<double>& imaginary,
                       std::vector<double>& out) {
  double* const second = std::ranges::copy(real, out.data()).out;
  std::ranges::copy(imaginary, second);
  graph::numerics::fft(std::ssize(real), out.data(), second);
}

}  // namespace

double inner_product(const double* a, const double* b, std::int64_t count) {
  return sum_of(count, [=](std::int64_t i) { return a[i] * b[i]; });
}

double total(const double* a, std::int64_t count) {
  return sum_of(count, [=](std::int64_t i) { return a[i]; });
}

HalfChains::HalfChains(std::int64_t count, std::int64_t length)
    : count_(count), length_(length), values_(count * length), means_(count) {}

void HalfChains::centre() {
  all_lags_.clear();
  constant_ = std::ranges::adjacent_find(values_, std::not_equal_to()) == values_.end();
  const auto length = static_cast<double>(length_);
  const auto count = static_cast<double>(count_);
  for (std::int64_t half = 0; half < count_; ++half) {
    double* series = values_.data() + half * length_;
    const double mean = means_[half] = total(series, length_) / length;
    for (std::int64_t i = 0; i < length_; ++i) series[i] -= mean;
  }
  const double grand_mean = total(means_.data(), count_) / count;
  for (double& mean : means_) mean -= grand_mean;
  const double variance = autocovariance(0);
  within_ = variance * length / (length - 1);
  pooled_ = variance + inner_product(means_.data(), means_.data(), count_) / (count - 1);
}

double HalfChains::rhat() const {
  return constant_ ? std::numeric_limits<double>::quiet_NaN() : std::sqrt(pooled_ / within_);
}

// Geyer's initial monotone sequence: it adds pairs of adjacent autocorrelations while their sums
// are positive, and caps each sum at the previous one.
double HalfChains::ess() {
  const auto draws = static_cast<double>(values_.size());
  if (constant_) return draws;
  const auto correlation = [&](std::int64_t lag) {
    return 1 - (within_ - autocovariance(lag)) / pooled_;
  };
  double even = 1;
  double pair = even + correlation(1);
  double bound = pair;
  double time = -1;
  for (std::int64_t lag = 2; lag + 2 < length_ && pair > 0; lag += 2) {
    bound = std::min(bound, pair);
    time += 2 * bound;
    even = correlation(lag);
    pair = even + correlation(lag + 1);
  }
  if (std::isnan(pair)) return pair;
  // Adding the next even lag steadies the estimate for antithetic chains. Their gain is capped at
  // log10(draws).
  if (even > 0 || pair >= 0) time += even;
  return draws / std::max(time, 1 / std::log10(draws));
}

double HalfChains::autocovariance(std::int64_t lag) {
  if (lag >= kDirectLags) {
    if (all_lags_.empty()) transform_all_lags();
    return all_lags_[lag];
  }
  double products = 0;
  for (std::int64_t half = 0; half < count_; ++half) {
    const double* series = values_.data() + half * length_;
    products += inner_product(series, series + lag, length_ - lag);
  }
  return products / static_cast<double>(values_.size());
}

// Two halves are transformed as the real and imaginary parts of one signal. The real part of its
// autocovariance is the sum of theirs.
void HalfChains::transform_all_lags() {
  const std::size_t padded = std::bit_ceil(static_cast<std::size_t>(2 * length_));
  std::vector<double> real(padded);
  std::vector<double> imaginary(padded);
  std::vector<double> power(padded);
  std::vector<double> spectrum(2 * padded);
  for (std::int64_t half = 0; half < count_; half += 2) {
    std::copy_n(values_.data() + half * length_, length_, real.data());
    std::copy_n(values_.data() + (half + 1) * length_, length_, imaginary.data());
    fourier_transform(real, imaginary, spectrum);
    for (std::size_t i = 0; i < padded; ++i) {
      power[i] += spectrum[i] * spectrum[i] + spectrum[padded + i] * spectrum[padded + i];
    }
  }
  std::ranges::fill(imaginary, 0);
  fourier_transform(power, imaginary, spectrum);
  all_lags_.assign(spectrum.begin(), spectrum.begin() + length_);
  for (double& value : all_lags_) value /= static_cast<double>(padded * values_.size());
}

}  // namespace steppe::mcmc::diagnostics
