// The register-tile kernel of matrix products, and the packing of its operands.
#pragma once

#include "cpu/simd/kernels.h"
#include "cpu/simd/vector.h"

namespace steppe::cpu {
namespace {

constexpr int kPanelVectors = kRegisters == 32 ? 4 : 2;

// As many rows as leave registers for one row of b and one element of a.
constexpr int tile_rows(int vectors) { return smaller(8, (kRegisters - 2 - vectors) / vectors); }

// kRows rows from `first_row` on. Their sums stay in registers all along the depth.
template <class T, int kVectors, int kRows>
__attribute__((noinline)) void multiply_tile(const PanelProduct& p, int64_t first_row) {
  constexpr int kLast = kVectors - 1;
  const int64_t last_lanes = p.columns - kLast * kLanes<T>;
  Vec<T> sums[kRows][kVectors];
  const T* addend = static_cast<const T*>(p.addend);
#pragma GCC unroll 8
  for (int row = 0; row < kRows; ++row) {
#pragma GCC unroll 4
    for (int v = 0; v < kVectors; ++v) {
      if (addend == nullptr) {
        sums[row][v] = Vec<T>{};
      } else {
        const T* from = addend + (first_row + row) * p.addend_stride + v * kLanes<T>;
        sums[row][v] = v == kLast ? load_first(from, last_lanes) : load(from);
      }
    }
  }

  const int64_t a_row_stride = p.a_row_stride;
  const int64_t a_depth_stride = p.a_depth_stride;
  const int64_t b_stride = p.b_stride;
  const T* a = static_cast<const T*>(p.a) + first_row * a_row_stride;
  const T* b = static_cast<const T*>(p.b);
  for (int64_t left = p.depth; left > 0; --left, a += a_depth_stride, b += b_stride) {
    Vec<T> b_row[kVectors];
#pragma GCC unroll 4
    for (int v = 0; v < kVectors; ++v) b_row[v] = load(b + v * kLanes<T>);
#pragma GCC unroll 8
    for (int row = 0; row < kRows; ++row) {
      const Vec<T> factor = splat(a[row * a_row_stride]);
#pragma GCC unroll 4
      for (int v = 0; v < kVectors; ++v) sums[row][v] += factor * b_row[v];
    }
  }

  const int64_t out_stride = p.out_stride;
  T* out = static_cast<T*>(p.out) + first_row * out_stride;
#pragma GCC unroll 8
  for (int row = 0; row < kRows; ++row, out += out_stride) {
#pragma GCC unroll 4
    for (int v = 0; v < kLast; ++v) store(out + v * kLanes<T>, sums[row][v]);
    store_first(out + kLast * kLanes<T>, sums[row][kLast], last_lanes);
  }
}

template <class T, int kVectors, int kRows = tile_rows(kVectors)>
STEPPE_INLINE void multiply_rows(const PanelProduct& p, int64_t first_row, int64_t rows) {
  if constexpr (kRows > 1) {
    if (rows < kRows) return multiply_rows<T, kVectors, kRows - 1>(p, first_row, rows);
  }
  multiply_tile<T, kVectors, kRows>(p, first_row);
}

template <class T, int kVectors = kPanelVectors>
void multiply_panel(const PanelProduct& p) {
  if constexpr (kVectors > 1) {
    if (p.columns <= (kVectors - 1) * kLanes<T>) return multiply_panel<T, kVectors - 1>(p);
  }
  // The last two tiles share their rows evenly, since a very short one runs below the peak.
  constexpr int kRows = tile_rows(kVectors);
  for (int64_t row = 0; row < p.rows;) {
    const int64_t left = p.rows - row;
    const int64_t rows = left >= 2 * kRows ? kRows : left > kRows ? (left + 1) / 2 : left;
    multiply_rows<T, kVectors>(p, row, rows);
    row += rows;
  }
}

// Transposes a square in registers.
template <class T>
STEPPE_INLINE void transpose(Vec<T> (&square)[kLanes<T>]) {
  constexpr int kHalf = kLanes<T> / 2;
  constexpr auto kSequence = std::make_integer_sequence<int, kLanes<T>>{};
#pragma GCC unroll 4
  for (int round = 1; round < kLanes<T>; round *= 2) {
    Vec<T> next[kLanes<T>];
#pragma GCC unroll 8
    for (int i = 0; i < kHalf; ++i) {
      next[2 * i] = interleave<0>(square[i], square[i + kHalf], kSequence);
      next[2 * i + 1] = interleave<kHalf>(square[i], square[i + kHalf], kSequence);
    }
#pragma GCC unroll 16
    for (int i = 0; i < kLanes<T>; ++i) square[i] = next[i];
  }
}

template <class T>
void pack_transposed(const MatrixView& from, T* to, int64_t stride) {
  for (int64_t column = 0; column < from.columns; column += kLanes<T>) {
    const T* source = static_cast<const T*>(from.data) + column * from.column_stride;
    for (int64_t row = 0; row < from.rows; row += kLanes<T>) {
      const int64_t rows = smaller(kLanes<T>, from.rows - row);
      Vec<T> square[kLanes<T>];
#pragma GCC unroll 16
      for (int i = 0; i < kLanes<T>; ++i) {
        square[i] = column + i < from.columns
                        ? load_first(source + i * from.column_stride + row, rows)
                        : Vec<T>{};
      }
      transpose<T>(square);
#pragma GCC unroll 16
      for (int i = 0; i < kLanes<T>; ++i) {
        if (i < rows) store(to + (row + i) * stride + column, square[i]);
      }
    }
  }
}

template <class T>
void pack(const MatrixView& given, void* packed, int64_t stride) {
  const MatrixView from = given;
  T* to = static_cast<T*>(packed);
  const bool adjacent = from.column_stride == 1 || from.columns == 1;
  if (!adjacent && from.row_stride == 1) return pack_transposed(from, to, stride);
  for (int64_t row = 0; row < from.rows; ++row, to += stride) {
    const T* source = static_cast<const T*>(from.data) + row * from.row_stride;
    int64_t column = 0;
    if (adjacent) {
      for (; column + kLanes<T> <= from.columns; column += kLanes<T>) {
        store(to + column, load(source + column));
      }
      if (column < from.columns)
        store(to + column, load_first(source + column, from.columns - column));
    } else {
      store(to + (from.columns - 1) / kLanes<T> * kLanes<T>, Vec<T>{});
      for (; column < from.columns; ++column) to[column] = source[column * from.column_stride];
    }
  }
}

template <class T>
double spin_multiply_adds(int64_t rounds) {
  constexpr int kChains = kRegisters * 3 / 4;
  volatile T seed = 0.5;
  const Vec<T> factor = splat<T>(seed);
  Vec<T> chains[kChains];
#pragma GCC unroll 24
  for (Vec<T>& chain : chains) chain = splat<T>(seed);
  for (int64_t round = 0; round < rounds; ++round) {
#pragma GCC unroll 24
    for (Vec<T>& chain : chains) chain = chain * factor + factor;
  }
  Vec<T> total{};
#pragma GCC unroll 24
  for (const Vec<T>& chain : chains) total += chain;
  seed = fold_lanes(total, [](auto a, auto b) { return a + b; });
  return 2.0 * kChains * kLanes<T> * static_cast<double>(rounds);
}

}  // namespace
}  // namespace steppe::cpu
