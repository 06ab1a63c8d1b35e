// The complex Fourier transform of one length, on signals that lie side by side.
#pragma once

#include <complex>
#include <utility>
#include <vector>

#include "cpu/loops.h"

namespace steppe::cpu {

// A block of signals side by side. Each kernel reads `values` and writes `spare`, and `advance`
// then swaps the two.
struct Signals {
  std::int64_t width;
  Planes values, spare;

  void advance() { std::swap(values, spare); }
};

// An array of numbers in a kernel's dtype.
using Factors = std::vector<std::byte>;

Factors as_factors(DType dtype, const void* doubles, std::int64_t count);
// exp(-2 pi i k / period), computed so that it is exact at multiples of a right angle.
std::complex<double> root_of_unity(std::int64_t k, std::int64_t period);

// The factors for FourierKernels::untangle, on a real signal of this length.
Factors untangling_factors(DType dtype, std::int64_t length, bool back);

// A length with a large prime factor is transformed as a convolution with a chirp (Bluestein).
class FourierPlan {
 public:
  FourierPlan(DType dtype, std::int64_t length);

  // How many rows each plane must hold.
  std::int64_t rows() const { return padded_; }
  // A rough cost for each signal of a full block.
  static double cycles(const FourierKernels& kernels, std::int64_t length);

  void transform(Signals& signals) const;
  // The inverse transform, times the length.
  void transform_back(Signals& signals) const;

 private:
  struct Pass {
    int radix;
    Factors factors;
  };

  void run_passes(Signals& signals) const;
  void multiply(Signals& signals, const Factors& factors, std::int64_t count) const;

  const FourierKernels* kernels_;
  std::int64_t element_bytes_, length_, padded_;
  std::vector<Pass> passes_;
  Factors chirp_, filter_;
};

}  // namespace steppe::cpu
