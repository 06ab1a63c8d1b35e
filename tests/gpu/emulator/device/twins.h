// A twin for each function of the kernels' prelude that is written in PTX, under the same name.
// What is too slow or too tangled to write here, calls.h offers.
#pragma once

#include "math.h"

INLINE float f16_of_bits(unsigned short x) { return emulator::widen_float16(x); }
INLINE unsigned short bits_of_f16(float x) { return emulator::round_to_float16(x); }

INLINE void add_one_releasing(unsigned* at) {
  emulator::update(at, emulator::kReleases, [](unsigned old) { return old + 1; });
}
INLINE unsigned load_acquiring(const unsigned* at) {
  return emulator::load(at, emulator::kAcquires);
}
