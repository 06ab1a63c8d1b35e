// The real Fourier transform as two matrix products, of a signal's even part with cosines and of
// its odd part with sines. For a short length with a large prime factor, that beats the FFT.
#pragma once

#include "cpu/steps/fourier_plan.h"

namespace steppe::cpu {

class FourierTables {
 public:
  FourierTables(DType dtype, std::int64_t length);

  // Comparable with FourierPlan::cycles.
  static double cycles(const ProductKernels& kernels, std::int64_t length);

  // Rfft and RfftTransposed. The real signal starts in the real plane, and runs on into the other.
  void from_real(Signals& signals) const;
  void to_real(Signals& signals) const;

 private:
  void multiply(const Factors& table, std::int64_t size, const std::byte* in, std::byte* out,
                std::int64_t width) const;

  const ProductKernels* kernels_;
  graph::TileLoop add_, subtract_;
  // Elements 1 to `pairs_` have a mirror image. `halves_` also counts those that are their own:
  // element 0, and the middle of an even length.
  std::int64_t length_, pairs_, halves_;
  Factors cosines_, sines_;
};

}  // namespace steppe::cpu
