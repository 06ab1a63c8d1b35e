// Copies and conversions. The conversions are simple enough for the compiler to vectorise.
#pragma once

#include "cpu/simd/elementwise.h"
#include "cpu/simd/half.h"

namespace steppe::cpu {
namespace {

template <class From, class To>
void convert_tile(const Tile& given) {
  const Tile tile = given;
  for (int64_t row = 0; row < tile.rows; ++row) {
    const From* __restrict from =
        static_cast<const From*>(tile.in[0].data) + row * tile.in[0].row_stride;
    To* __restrict to = static_cast<To*>(tile.out) + row * tile.out_row_stride;
    if (tile.in[0].column_stride == 0) {
      for (int64_t i = 0; i < tile.columns; ++i) to[i] = static_cast<To>(from[0]);
    } else {
      for (int64_t i = 0; i < tile.columns; ++i) to[i] = static_cast<To>(from[i]);
    }
  }
}

template <class T>
TileLoop copy_loop() {
  return loop_of<T, 1>([](Vec<T> x) { return x; });
}

template <class T>
TileLoop flag_to_number_loop() {
  return loop_of<T, 1, T, Flag>([](Mask<Vec<T>> flag) { return flag ? splat(T{1}) : Vec<T>{}; });
}

template <class To>
TileLoop conversion_to(DType from) {
  switch (from) {
    case DType::Bool: return flag_to_number_loop<To>();
    case DType::UInt8: return convert_tile<std::uint8_t, To>;
    case DType::Int32: return convert_tile<std::int32_t, To>;
    case DType::UInt32: return convert_tile<std::uint32_t, To>;
    case DType::Int64: return convert_tile<std::int64_t, To>;
    default: break;
  }
  // From a float to an integer saturates, which the plain loop does.
  if constexpr (std::is_same_v<To, float>) {
    if (from == DType::Float64) return convert_tile<double, To>;
  } else if constexpr (std::is_same_v<To, double>) {
    if (from == DType::Float32) return convert_tile<float, To>;
  }
  return nullptr;
}

inline TileLoop cast_loop(DType from, DType to) {
  if (from == to) {
    switch (size_of(to)) {
      case 1: return copy_loop<std::uint8_t>();
      case 2: return copy_loop<std::uint16_t>();
      case 4: return copy_loop<std::uint32_t>();
      default: return copy_loop<std::uint64_t>();
    }
  }
  using Single = PlainFormat<float>;
  if (from == DType::Float32 && to == DType::BFloat16) return reformat_tile<Single, BFloat16Format>;
  if (from == DType::Float32 && to == DType::Float16) return reformat_tile<Single, Float16Format>;
  if (from == DType::BFloat16 && to == DType::Float32) return reformat_tile<BFloat16Format, Single>;
  if (from == DType::Float16 && to == DType::Float32) return reformat_tile<Float16Format, Single>;
  switch (to) {
    case DType::Int32: return conversion_to<std::int32_t>(from);
    case DType::Int64: return conversion_to<std::int64_t>(from);
    case DType::Float32: return conversion_to<float>(from);
    case DType::Float64: return conversion_to<double>(from);
    default: return nullptr;
  }
}

}  // namespace
}  // namespace steppe::cpu
