// A library's view of floats in the card's memory.
#pragma once

#include <library_types.h>

#include <bit>

#include "device/calls.h"

namespace emulator {

struct Elements {
  const void* data = nullptr;
  cudaDataType type = CUDA_R_32F;

  long long size() const { return type == CUDA_R_64F ? 8 : type == CUDA_R_32F ? 4 : 2; }
  bool is_aligned(unsigned long long bytes) const {
    return std::bit_cast<unsigned long long>(data) % bytes == 0;
  }

  double get(long long index, bool rounds_to_tf32 = false) const {
    if (type == CUDA_R_64F) return static_cast<const double*>(data)[index];
    if (type == CUDA_R_32F) {
      const unsigned bits = static_cast<const unsigned*>(data)[index];
      const bool rounds = rounds_to_tf32 && bits << 1 < 0xFF000000;
      return std::bit_cast<float>(rounds ? (bits + 0x1000) & ~0x1FFFU : bits);
    }
    const unsigned short bits = static_cast<const unsigned short*>(data)[index];
    return type == CUDA_R_16F ? widen_float16(bits) : widen_bfloat16(bits);
  }
  void set(long long index, double value) const {
    void* const out = const_cast<void*>(data);
    if (type == CUDA_R_64F) {
      static_cast<double*>(out)[index] = value;
    } else if (type == CUDA_R_32F) {
      static_cast<float*>(out)[index] = value;
    } else {
      static_cast<unsigned short*>(out)[index] =
          type == CUDA_R_16F ? round_to_float16(value) : round_to_bfloat16(value);
    }
  }
};

}  // namespace emulator
