// The discrete Fourier transforms, in float32 or float64. Each signal is a matrix of one row, and
// the axes before are a batch.
#pragma once

#include <cstdint>

#include "steppe/tensor.h"

namespace steppe::prim {

// (1, n) real and (1, n) imaginary parts give (2, n).
Tensor fft(const Tensor& real, const Tensor& imaginary);
// (1, n) gives (2, n / 2 + 1): the frequencies that are not mirror images of others.
Tensor rfft(const Tensor& signal);
// Its transpose, from parts of (1, length / 2 + 1) to (1, length). That is the real part of the
// inverse transform, times the length, with zeros for the other frequencies.
Tensor rfft_transposed(const Tensor& real, const Tensor& imaginary, std::int64_t length);

}  // namespace steppe::prim
