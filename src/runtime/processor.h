// The processor controls that the pool needs. Defined in cpu/simd/, with all else that names an
// instruction set.
#pragma once

#include <cstdint>

namespace steppe::runtime {

// Tells the processor that this thread is spinning.
void pause_briefly();

// How this thread rounds, and whether it flushes denormals.
std::uint64_t float_mode();
// Makes this thread flush denormals to zero, and returns its earlier floating-point mode.
std::uint64_t flush_denormals();
// Makes this thread keep denormals, and returns its earlier floating-point mode.
std::uint64_t keep_denormals();
void restore_float_mode(std::uint64_t mode);

}  // namespace steppe::runtime
