#include "graph/numerics/fourier.h"

#include <complex>
#include <map>
#include <numbers>
#include <unsupported/Eigen/FFT>
#include <vector>

namespace steppe::graph::numerics {
namespace {

using Complex = std::complex<double>;
using Signal = std::vector<Complex>;

// Eigen's transform takes time in proportion to the sum of the length's prime factors.
bool has_small_factors(std::int64_t length, std::int64_t largest) {
  for (std::int64_t factor = 2; factor <= largest; ++factor) {
    while (length % factor == 0) length /= factor;
  }
  return length == 1;
}

// A length with a large prime factor is transformed as a convolution with a chirp (Bluestein).
class Plan {
 public:
  explicit Plan(std::int64_t length) : length_(length) {
    std::int64_t padded = length;
    if (!has_small_factors(length, 23)) {
      for (padded = 2 * length - 1; !has_small_factors(padded, 5);) ++padded;
    }
    signal_.resize(padded);
    spectrum_.resize(padded);
    if (padded == length) return;
    for (std::int64_t i = 0, square = 0; i < length;
         square = (square + 2 * i++ + 1) % (2 * length)) {
      chirp_.push_back(std::polar(
          1.0, -std::numbers::pi * static_cast<double>(square) / static_cast<double>(length)));
      signal_[i] = signal_[(padded - i) % padded] =
          std::conj(chirp_[i]) / static_cast<double>(padded);
    }
    transform_whole();
    filter_ = spectrum_;
  }

  // Where the caller puts the `length` elements to transform.
  Complex* signal() { return signal_.data(); }

  const Complex* transform() {
    if (chirp_.empty()) {
      transform_whole();
      return spectrum_.data();
    }
    for (std::int64_t i = 0; i < length_; ++i) signal_[i] *= chirp_[i];
    std::fill(signal_.begin() + length_, signal_.end(), 0);
    transform_whole();
    // Conjugating before and after a transform inverts it.
    for (std::size_t i = 0; i < filter_.size(); ++i) {
      signal_[i] = std::conj(spectrum_[i] * filter_[i]);
    }
    transform_whole();
    for (std::int64_t i = 0; i < length_; ++i) spectrum_[i] = std::conj(spectrum_[i]) * chirp_[i];
    return spectrum_.data();
  }

 private:
  void transform_whole() {
    if (signal_.size() == 1) {
      spectrum_[0] = signal_[0];
    } else {
      engine_.fwd(spectrum_.data(), signal_.data(), std::ssize(signal_));
    }
  }

  std::int64_t length_;
  Eigen::FFT<double> engine_;
  Signal signal_, spectrum_, chirp_, filter_;
};

Plan& plan_for(std::int64_t length) {
  constexpr std::size_t kMaxPlans = 16;
  thread_local std::map<std::int64_t, Plan> plans;
  if (plans.size() == kMaxPlans && !plans.contains(length)) plans.clear();
  return plans.try_emplace(length, length).first->second;
}

}  // namespace

void fft(std::int64_t length, double* real, double* imaginary) {
  Plan& plan = plan_for(length);
  Complex* signal = plan.signal();
  for (std::int64_t i = 0; i < length; ++i) signal[i] = {real[i], imaginary[i]};
  const Complex* spectrum = plan.transform();
  for (std::int64_t i = 0; i < length; ++i) {
    real[i] = spectrum[i].real();
    imaginary[i] = spectrum[i].imag();
  }
}

}  // namespace steppe::graph::numerics
