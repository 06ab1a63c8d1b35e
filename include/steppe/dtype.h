// Element types.
#pragma once

#include <cstdint>
#include <string_view>
#include <type_traits>

namespace steppe {

enum class DType : std::uint8_t {
  Bool,
  Int8,
  Int16,
  Int32,
  Int64,
  UInt8,
  UInt16,
  UInt32,
  UInt64,
  Float16,
  BFloat16,
  Float32,
  Float64,
};

// NumPy's name, such as "float32".
std::string_view name_of(DType dtype);
// The inverse of name_of. Throws DTypeError for any other text.
DType dtype_named(std::string_view name);
// Bytes an element.
std::int64_t size_of(DType dtype);

constexpr bool is_float(DType dtype) { return dtype >= DType::Float16; }
constexpr bool is_half(DType dtype) { return dtype == DType::Float16 || dtype == DType::BFloat16; }
constexpr bool is_integer(DType dtype) { return dtype != DType::Bool && !is_float(dtype); }
constexpr bool is_unsigned(DType dtype) { return dtype >= DType::UInt8 && dtype <= DType::UInt64; }

template <class T>
requires std::is_arithmetic_v<T>
constexpr DType dtype_of() {
  if constexpr (std::is_same_v<T, bool>) {
    return DType::Bool;
  } else if constexpr (std::is_floating_point_v<T>) {
    static_assert(sizeof(T) == 4 || sizeof(T) == 8);
    return sizeof(T) == 4 ? DType::Float32 : DType::Float64;
  } else {
    constexpr int kDoublings = sizeof(T) == 1 ? 0 : sizeof(T) == 2 ? 1 : sizeof(T) == 4 ? 2 : 3;
    constexpr DType kNarrowest = std::is_signed_v<T> ? DType::Int8 : DType::UInt8;
    return static_cast<DType>(static_cast<int>(kNarrowest) + kDoublings);
  }
}

}  // namespace steppe
