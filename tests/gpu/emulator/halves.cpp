// Conversions of the 16-bit floats, rounding to nearest and ties to even. They are independent of
// the engine's.
#include <bit>
#include <cmath>
#include <cstdint>

#include "device/calls.h"

namespace emulator {

float widen_float16(unsigned short bits) {
  const std::uint32_t magnitude = bits & 0x7FFFU;
  const float value = magnitude >= 0x7C00 ? std::bit_cast<float>(0x7F800000U | magnitude << 13)
                                          : std::bit_cast<float>(magnitude << 13) * 0x1p112F;
  return (bits & 0x8000) != 0 ? -value : value;
}

unsigned short round_to_float16(float x) {
  if (std::isnan(x)) return 0x7FFF;
  const unsigned sign = std::signbit(x) ? 0x8000 : 0;
  const float magnitude = std::fabs(x);
  if (magnitude >= 65520) return sign | 0x7C00;
  if (magnitude < 0x1p-14F) return sign | std::lrint(magnitude * 0x1p24F);
  const std::uint32_t word = std::bit_cast<std::uint32_t>(magnitude) - (112U << 23);
  return sign | (word + 0xFFF + (word >> 13 & 1)) >> 13;
}

float widen_bfloat16(unsigned short bits) {
  return std::bit_cast<float>(std::uint32_t{bits} << 16);
}

unsigned short round_to_bfloat16(float x) {
  const auto word = std::bit_cast<std::uint32_t>(x);
  return std::isnan(x) ? 0x7FFF : (word + 0x7FFF + (word >> 16 & 1)) >> 16;
}

}  // namespace emulator
