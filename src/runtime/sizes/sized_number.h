// An element that depends on sizes, such as the count that a mean divides by.
#pragma once

#include "runtime/sizes/formulas.h"

namespace steppe::runtime {

class SizedNumber {
 public:
  // Fits a number to its bits in each sample. Null unless they are all equal, or are exactly a
  // formula's value, its square root, or the reciprocal of either.
  static std::optional<SizedNumber> fit(DType dtype, const std::vector<std::uint64_t>& bits,
                                        Formulas& formulas);

  // Its bits, given the formulas' values.
  std::uint64_t at(const Shape& values) const;

 private:
  SizedNumber(DType dtype, int formula, double exponent)
      : dtype_(dtype), formula_(formula), exponent_(exponent) {}

  DType dtype_;
  int formula_;
  // The number is the formula's value to this power. With 0, the formula gives the bits themselves.
  double exponent_;
};

}  // namespace steppe::runtime
