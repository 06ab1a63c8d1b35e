#include "cpu/steps/fourier_plan.h"

#include <complex>
#include <cstring>
#include <numbers>

#include "graph/numerics/fourier.h"

namespace steppe::cpu {
namespace {

using Complexes = std::vector<std::complex<double>>;

Factors as_complex_factors(DType dtype, const Complexes& numbers) {
  return as_factors(dtype, numbers.data(), 2 * std::ssize(numbers));
}

// Returns no radices if the length is 1, or has a prime factor above `largest`. Large powers of two
// come first, because a single signal fills whole vectors only once the passes have widened it.
std::vector<int> radices_up_to(int largest, std::int64_t length) {
  std::vector<int> radices;
  const auto take = [&](int radix) {
    radices.push_back(radix);
    length /= radix;
  };
  while (length % 2 == 0) take(length % 8 == 0 && length % 32 != 16 ? 8 : length % 4 == 0 ? 4 : 2);
  for (int radix = 3; radix <= largest; radix += 2) {
    while (length % radix == 0) take(radix);
  }
  return length == 1 ? radices : std::vector<int>{};
}

// The cost for one vector of signals, as measured on Zen 3.
double cycles_of_passes(std::int64_t length) {
  double each = 0;
  for (const int radix : radices_up_to(kLargestRadix, length))
    each += radix == 7 || radix > 8 ? 6 + radix : 5;
  return each * static_cast<double>(length);
}

// The length itself if it has only small prime factors, and else the fastest length for Bluestein's
// convolution.
std::int64_t padded_length(std::int64_t length) {
  if (length == 1 || !radices_up_to(kLargestRadix, length).empty()) return length;
  std::int64_t best = 0;
  for (std::int64_t padded : {1, 3, 5, 9, 15, 25, 45}) {
    while (padded < 2 * length - 1) padded *= 2;
    if (best == 0 || cycles_of_passes(padded) < cycles_of_passes(best)) best = padded;
  }
  return best;
}

void exchange_parts(Signals& signals) {
  std::swap(signals.values.real, signals.values.imaginary);
  std::swap(signals.spare.real, signals.spare.imaginary);
}

}  // namespace

std::complex<double> root_of_unity(std::int64_t k, std::int64_t period) {
  const std::int64_t quarters = (8 * k + period) / (2 * period);
  const double angle = static_cast<double>(4 * k - quarters * period) / static_cast<double>(period);
  std::complex<double> root = std::polar(1.0, -std::numbers::pi / 2 * angle);
  for (int i = 0; i < quarters % 4; ++i) root = {root.imag(), -root.real()};
  return root;
}

Factors as_factors(DType dtype, const void* doubles, std::int64_t count) {
  Factors factors(count * size_of(dtype));
  cast_loop(DType::Float64, dtype)({.columns = count, .out = factors.data(), .in = {{doubles}}});
  return factors;
}

Factors untangling_factors(DType dtype, std::int64_t length, bool back) {
  Complexes factors;
  for (std::int64_t k = 0; k <= length / 2; ++k) {
    const std::complex<double> root = root_of_unity(k, length);
    factors.emplace_back(root.imag(), back ? root.real() : -root.real());
  }
  return as_complex_factors(dtype, factors);
}

FourierPlan::FourierPlan(DType dtype, std::int64_t length)
    : kernels_(kernels().fourier(dtype)),
      element_bytes_(size_of(dtype)),
      length_(length),
      padded_(padded_length(length)) {
  std::int64_t whole = padded_;
  for (const int radix : radices_up_to(kLargestRadix, padded_)) {
    Complexes factors;
    for (int k = 0; k < radix; ++k) factors.push_back(root_of_unity(k, radix));
    for (std::int64_t i = 0; i < whole / radix; ++i) {
      for (int k = 1; k < radix; ++k) factors.push_back(root_of_unity(i * k, whole));
    }
    passes_.push_back({radix, as_complex_factors(dtype, factors)});
    whole /= radix;
  }
  if (padded_ == length) return;

  Complexes chirp, filter;
  std::vector<double> real(padded_), imaginary(padded_);
  for (std::int64_t i = 0, square = 0; i < length; square = (square + 2 * i++ + 1) % (2 * length)) {
    chirp.push_back(root_of_unity(square, 2 * length));
    real[i] = real[(padded_ - i) % padded_] = chirp[i].real() / static_cast<double>(padded_);
    imaginary[i] = imaginary[(padded_ - i) % padded_] =
        -chirp[i].imag() / static_cast<double>(padded_);
  }
  graph::numerics::fft(padded_, real.data(), imaginary.data());
  for (std::int64_t i = 0; i < padded_; ++i) filter.emplace_back(real[i], imaginary[i]);
  chirp_ = as_complex_factors(dtype, chirp);
  filter_ = as_complex_factors(dtype, filter);
}

double FourierPlan::cycles(const FourierKernels& kernels, std::int64_t length) {
  const std::int64_t padded = padded_length(length);
  const double sweeps = 4.0 * static_cast<double>(padded == length ? length : 3 * padded);
  return (cycles_of_passes(padded) * (padded == length ? 1 : 2) + sweeps) / kernels.lanes;
}

void FourierPlan::run_passes(Signals& signals) const {
  std::int64_t length = padded_, width = signals.width;
  for (const Pass& pass : passes_) {
    length /= pass.radix;
    kernels_->pass({pass.radix, length, width, pass.factors.data(), signals.values, signals.spare});
    width *= pass.radix;
    signals.advance();
  }
}

void FourierPlan::multiply(Signals& signals, const Factors& factors, std::int64_t count) const {
  kernels_->multiply({count, signals.width, factors.data(), signals.values, signals.spare});
  signals.advance();
}

void FourierPlan::transform(Signals& signals) const {
  if (chirp_.empty()) return run_passes(signals);
  multiply(signals, chirp_, length_);
  const std::int64_t row = signals.width * element_bytes_;
  for (std::byte* plane : {signals.values.real, signals.values.imaginary})
    std::memset(plane + length_ * row, 0, (padded_ - length_) * row);
  run_passes(signals);
  multiply(signals, filter_, padded_);
  exchange_parts(signals);
  run_passes(signals);
  exchange_parts(signals);
  multiply(signals, chirp_, length_);
}

void FourierPlan::transform_back(Signals& signals) const {
  exchange_parts(signals);
  transform(signals);
  exchange_parts(signals);
}

}  // namespace steppe::cpu
