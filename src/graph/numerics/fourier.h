// The plain discrete Fourier transform of any length, in n log n operations.
#pragma once

#include <cstdint>

namespace steppe::graph::numerics {

// In place. Each thread keeps its last plans.
void fft(std::int64_t length, double* real, double* imaginary);

}  // namespace steppe::graph::numerics
