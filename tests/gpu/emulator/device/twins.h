// A host twin, under the same name, for each function of the kernels' prelude that is written in
// PTX. Those that need the emulator's state use calls.h.
#pragma once

#include "math.h"

template <int kBytes>
INLINE void copy_ahead(void* to, const void* from, int is_valid) {
  emulator::copy_later(to, from, kBytes, is_valid != 0 ? kBytes : 0);
}
INLINE void await_copies_ahead() {
  emulator::commit_copies();
  emulator::await_copies(0);
}
INLINE void commit_copies() { emulator::commit_copies(); }
template <int kLeft>
INLINE void await_copies() {
  emulator::await_copies(kLeft);
}

INLINE void load_quarters(unsigned* to, const unsigned short* row) {
  emulator::load_matrices(to, 4, row, false);
}
INLINE void load_quarters_turned(unsigned* to, const unsigned short* row) {
  emulator::load_matrices(to, 4, row, true);
}
template <unsigned kType>
UNCHECKED void multiply_block(float* upper, float* lower, const unsigned* a, const unsigned* b) {
  const float before[] = {upper[0], upper[1], lower[0], lower[1]};
  float after[4];
  emulator::multiply_fragments(kType, kType == emulator::kTensorFloat32 ? 8 : 16, after, a, b,
                               before);
  upper[0] = after[0], upper[1] = after[1], lower[0] = after[2], lower[1] = after[3];
}
#define multiply_block_f16 multiply_block<emulator::kFloat16>
#define multiply_block_bf16 multiply_block<emulator::kBFloat16>
#define multiply_block_tf32 multiply_block<emulator::kTensorFloat32>
INLINE unsigned bits_of_tf32(float x) {
  return isfinite(x) ? (__float_as_uint(x) + 0x1000) & ~0x1FFFU : __float_as_uint(x);
}
INLINE unsigned two_rounded_f16(float a, float b) {
  return emulator::round_to_float16(a) | unsigned{emulator::round_to_float16(b)} << 16;
}
INLINE unsigned two_rounded_bf16(float a, float b) {
  return emulator::round_to_bfloat16(a) | unsigned{emulator::round_to_bfloat16(b)} << 16;
}
INLINE float coarse_exp(float x) { return __builtin_exp2f(x * 1.44269504F); }

INLINE float f16_of_bits(unsigned short x) { return emulator::widen_float16(x); }
INLINE unsigned short bits_of_f16(float x) { return emulator::round_to_float16(x); }

INLINE void add_one_releasing(unsigned* at) {
  emulator::update(at, emulator::kReleases, [](unsigned old) { return old + 1; });
}
INLINE unsigned load_acquiring(const unsigned* at) {
  return emulator::load(at, emulator::kAcquires);
}
INLINE unsigned short bits_of_bf16(float x) { return emulator::round_to_bfloat16(x); }
INLINE unsigned unforeseen(unsigned x) { return x; }
