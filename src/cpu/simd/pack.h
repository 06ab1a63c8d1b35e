// Copies a product's operands into the layout, and the type, that its kernel reads.
#pragma once

#include "cpu/simd/half.h"
#include "cpu/simd/product.h"

namespace steppe::cpu {
namespace {

inline constexpr int kRowsAhead = 8;

// A packing gives a vector of lanes from `count` elements that are adjacent in memory, which run
// either across the columns or down the rows. This one puts one element in each lane.
template <class Format>
struct OneALane {
  using Stored = typename Format::Stored;
  using Lane = Element<decltype(Format::read(nullptr, 1))>;
  static constexpr int kRowsPerLane = 1;

  static STEPPE_INLINE Vec<Lane> down(const Stored* from, int64_t count) {
    return Format::read(from, count);
  }
  static STEPPE_INLINE Vec<Lane> across(const Stored* from, const Stored*, int64_t count) {
    return Format::read(from, count);
  }
};

// A lane holds one column's elements of two rows. `second` is null after the last row.
struct PairALane {
  using Stored = std::uint16_t;
  using Lane = float;
  static constexpr int kRowsPerLane = 2;

  static STEPPE_INLINE Floats down(const Stored* from, int64_t count) {
    return bits_as<Floats>(load_first(from, count));
  }
  static STEPPE_INLINE Floats across(const Stored* first, const Stored* second, int64_t count) {
    const Words high = second != nullptr ? load_halves(second, count) << 16 : Words{};
    return bits_as<Floats>(load_halves(first, count) | high);
  }
};

template <class Packing, class T = typename Packing::Lane>
void pack_transposed(const MatrixView& from, T* to, int64_t stride) {
  constexpr int kPer = Packing::kRowsPerLane;
  for (int64_t column = 0; column < from.columns; column += kLanes<T>) {
    const auto* source =
        static_cast<const typename Packing::Stored*>(from.data) + column * from.column_stride;
    for (int64_t row = 0; row < from.rows; row += kPer * kLanes<T>) {
      const int64_t rows = smaller(kPer * kLanes<T>, from.rows - row);
      // Prefetches the next columns, which are too short for the hardware prefetcher.
      if (row * sizeof(*source) % kLineBytes == 0) {
#pragma GCC unroll 16
        for (int i = kLanes<T>; i < 2 * kLanes<T>; ++i)
          __builtin_prefetch(source + i * from.column_stride + row);
      }
      Vec<T> square[kLanes<T>];
#pragma GCC unroll 16
      for (int i = 0; i < kLanes<T>; ++i) {
        square[i] = column + i < from.columns
                        ? Packing::down(source + i * from.column_stride + row, rows)
                        : Vec<T>{};
      }
      transpose(square);
#pragma GCC unroll 16
      for (int i = 0; i < kLanes<T>; ++i) {
        if (i * kPer < rows) store(to + (row / kPer + i) * stride + column, square[i]);
      }
    }
  }
}

template <class Packing>
void pack(const MatrixView& given, void* packed, int64_t stride) {
  using T = typename Packing::Lane;
  using Stored = typename Packing::Stored;
  const MatrixView from = given;
  T* to = static_cast<T*>(packed);
  const bool adjacent = from.column_stride == 1 || from.columns == 1;
  if (!adjacent && from.row_stride == 1) return pack_transposed<Packing>(from, to, stride);
  constexpr int kWidest = kPanelVectors * kLanes<T>;
  const bool is_whole_panel = adjacent && from.columns == kWidest;
  for (int64_t row = 0; row < from.rows; row += Packing::kRowsPerLane, to += stride) {
    const Stored* first = static_cast<const Stored*>(from.data) + row * from.row_stride;
    const bool has_second = Packing::kRowsPerLane == 2 && row + 1 < from.rows;
    const auto lanes_at = [&](int64_t column, int64_t count) {
      const Stored* at = first + column * from.column_stride;
      return Packing::across(at, has_second ? at + from.row_stride : nullptr, count);
    };
    // A panel's rows are short and far apart, which the processor's own prefetching misses.
    for (int i = kWidest - 1; i >= 0; i -= kLineBytes / sizeof(Stored)) {
      __builtin_prefetch(first + kRowsAhead * from.row_stride + i);
      if (has_second) __builtin_prefetch(first + (kRowsAhead + 1) * from.row_stride + i);
    }
    if (is_whole_panel) {
#pragma GCC unroll 4
      for (int i = 0; i < kWidest; i += kLanes<T>) store(to + i, lanes_at(i, kLanes<T>));
      continue;
    }
    int64_t column = 0;
    if (adjacent) {
      for (; column + kLanes<T> <= from.columns; column += kLanes<T>)
        store(to + column, lanes_at(column, kLanes<T>));
      if (column < from.columns) store(to + column, lanes_at(column, from.columns - column));
    } else {
      store(to + (from.columns - 1) / kLanes<T> * kLanes<T>, Vec<T>{});
      for (; column < from.columns; ++column) to[column] = lanes_at(column, 1)[0];
    }
  }
}

}  // namespace
}  // namespace steppe::cpu
