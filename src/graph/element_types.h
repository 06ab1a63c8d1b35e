// The C++ type behind each dtype, and conversions between them.
#pragma once

#include <bit>
#include <cmath>
#include <cstdint>
#include <limits>
#include <type_traits>

#include "steppe/dtype.h"

namespace steppe::graph {

// The 16-bit floats are storage only: arithmetic on them is done in float.
struct BFloat16 {
  std::uint16_t bits;

  static BFloat16 from(float value) {
    const auto word = std::bit_cast<std::uint32_t>(value);
    if (std::isnan(value)) return {static_cast<std::uint16_t>((word >> 16) | 0x40)};
    return {static_cast<std::uint16_t>((word + 0x7FFF + ((word >> 16) & 1)) >> 16)};
  }
  float widen() const { return std::bit_cast<float>(std::uint32_t{bits} << 16); }
};

struct Float16 {
  std::uint16_t bits;

  static Float16 from(float value) {
    const auto word = std::bit_cast<std::uint32_t>(value);
    const std::uint32_t magnitude = word & 0x7FFFFFFF;
    std::uint32_t half = 0;
    if (magnitude >= 0x47800000) {
      half = magnitude > 0x7F800000 ? 0x7E00 : 0x7C00;
    } else if (magnitude < 0x38800000) {
      // At 0.5 a float's last place is the smallest float16, so the addition does the rounding.
      half = std::bit_cast<std::uint32_t>(std::fabs(value) + 0.5F) - 0x3F000000;
    } else {
      half = (magnitude - 0x38000000 + 0xFFF + ((magnitude >> 13) & 1)) >> 13;
    }
    return {static_cast<std::uint16_t>(half | ((word >> 16) & 0x8000))};
  }
  float widen() const {
    const std::uint32_t magnitude = bits & 0x7FFFU;
    const std::uint32_t bias = magnitude >= 0x7C00 ? 0x70000000 : 0x38000000;
    const float value = magnitude < 0x400 ? static_cast<float>(magnitude) * 0x1p-24F
                                          : std::bit_cast<float>((magnitude << 13) + bias);
    return (bits & 0x8000) != 0 ? -value : value;
  }
};

template <class T>
concept HalfFloat = std::is_same_v<T, Float16> || std::is_same_v<T, BFloat16>;

// The element in a type that C++ can compute with.
template <class T>
auto widen(T value) {
  if constexpr (HalfFloat<T>) {
    return value.widen();
  } else {
    return value;
  }
}

template <class T>
using Wide = decltype(widen(T{}));

// Floats saturate on their way to an integer, and NaN gives 0. Integers wrap.
template <class To, class From>
To convert(From element) {
  const auto value = widen(element);
  if constexpr (std::is_same_v<To, From>) {
    return element;
  } else if constexpr (HalfFloat<To>) {
    return To::from(static_cast<float>(value));
  } else if constexpr (std::is_same_v<To, bool>) {
    return value != 0;
  } else if constexpr (std::is_integral_v<To> && std::is_floating_point_v<Wide<From>>) {
    using Limits = std::numeric_limits<To>;
    if (std::isnan(value)) return 0;
    if (value >= static_cast<Wide<From>>(Limits::max())) return Limits::max();
    if (value <= static_cast<Wide<From>>(Limits::min())) return Limits::min();
    return static_cast<To>(value);
  } else {
    return static_cast<To>(value);
  }
}

// Calls `fn` with a value of the dtype's C++ type.
template <class Fn>
decltype(auto) visit_dtype(DType dtype, Fn&& fn) {
  switch (dtype) {
    case DType::Bool: return fn(bool{});
    case DType::Int8: return fn(std::int8_t{});
    case DType::Int16: return fn(std::int16_t{});
    case DType::Int32: return fn(std::int32_t{});
    case DType::Int64: return fn(std::int64_t{});
    case DType::UInt8: return fn(std::uint8_t{});
    case DType::UInt16: return fn(std::uint16_t{});
    case DType::UInt32: return fn(std::uint32_t{});
    case DType::UInt64: return fn(std::uint64_t{});
    case DType::Float16: return fn(Float16{});
    case DType::BFloat16: return fn(BFloat16{});
    case DType::Float32: return fn(float{});
    case DType::Float64: break;
  }
  return fn(double{});
}

}  // namespace steppe::graph
