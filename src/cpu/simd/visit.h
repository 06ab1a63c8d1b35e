// The C++ types behind dtypes, for kernels, which may not use graph/element_types.h.
#pragma once

#include <cstdint>

#include "steppe/dtype.h"

namespace steppe::cpu {
namespace {

// Each calls `fn` with a value of the dtype's type, and gives null for other dtypes.
template <class Fn>
auto visit_integer(DType dtype, Fn fn) -> decltype(fn(0)) {
  switch (dtype) {
    case DType::Int8: return fn(std::int8_t{});
    case DType::Int16: return fn(std::int16_t{});
    case DType::Int32: return fn(std::int32_t{});
    case DType::Int64: return fn(std::int64_t{});
    case DType::UInt8: return fn(std::uint8_t{});
    case DType::UInt16: return fn(std::uint16_t{});
    case DType::UInt32: return fn(std::uint32_t{});
    case DType::UInt64: return fn(std::uint64_t{});
    default: return nullptr;
  }
}

// Integers, float32 and float64.
template <class Fn>
auto visit_number(DType dtype, Fn fn) -> decltype(fn(0)) {
  if (dtype == DType::Float32) return fn(float{});
  return dtype == DType::Float64 ? fn(double{}) : visit_integer(dtype, fn);
}

}  // namespace
}  // namespace steppe::cpu
