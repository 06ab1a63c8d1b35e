// The kernels that work over windows, with vectors along the columns.
#pragma once

#include "cpu/simd/kernels.h"
#include "cpu/simd/lanes.h"

namespace steppe::cpu {
namespace {

// Rows that are summed together, to hide the latency of each one's additions.
inline constexpr int kSummedRows = 4;

template <bool kRepeats, class T>
STEPPE_INLINE Vec<T> load_factor(const T* from, int64_t lanes) {
  return kRepeats ? splat(*from) : load_first(from, lanes);
}

template <class T, bool kRepeatsA, bool kRepeatsB, int kRows>
STEPPE_INLINE void sum_vectors(const ProductSum& p, int64_t first_row, int64_t column,
                               int64_t lanes) {
  const auto start_of = [&](const ProductSum::Factor& factor) {
    return static_cast<const T*>(factor.data) + first_row * factor.row_stride +
           column * factor.column_stride;
  };
  Vec<T> sums[kRows] = {};
  for (int64_t outer = 0; outer < p.outer_terms; ++outer) {
    const T* a = start_of(p.a) + outer * p.a.outer_stride;
    const T* b = start_of(p.b) + outer * p.b.outer_stride;
    for (int64_t left = p.inner_terms; left > 0; --left) {
#pragma GCC unroll 4
      for (int row = 0; row < kRows; ++row) {
        sums[row] += load_factor<kRepeatsA>(a + row * p.a.row_stride, lanes) *
                     load_factor<kRepeatsB>(b + row * p.b.row_stride, lanes);
      }
      a += p.a.inner_stride;
      b += p.b.inner_stride;
    }
  }
  T* out = static_cast<T*>(p.out) + first_row * p.out_row_stride + column;
#pragma GCC unroll 4
  for (int row = 0; row < kRows; ++row, out += p.out_row_stride) {
    store_first(out, p.accumulate ? load_first(out, lanes) + sums[row] : sums[row], lanes);
  }
}

template <class T, bool kRepeatsA, bool kRepeatsB, int kRows = kSummedRows>
__attribute__((flatten)) void sum_rows(const ProductSum& given, int64_t row = 0) {
  const ProductSum p = given;
  for (; row + kRows <= p.rows; row += kRows) {
    for_each_vector<T>(p.columns, [&](int64_t column, int64_t lanes) {
      sum_vectors<T, kRepeatsA, kRepeatsB, kRows>(p, row, column, lanes);
    });
  }
  if constexpr (kRows > 1) sum_rows<T, kRepeatsA, kRepeatsB, kRows - 1>(p, row);
}

template <class T>
void sum_products(const ProductSum& p) {
  if (p.a.column_stride == 0) {
    return p.b.column_stride == 0 ? sum_rows<T, true, true>(p) : sum_rows<T, true, false>(p);
  }
  p.b.column_stride == 0 ? sum_rows<T, false, true>(p) : sum_rows<T, false, false>(p);
}

// For each lane, label(i) of the first element i of the window that holds its maximum.
template <class T, class Label>
STEPPE_INLINE auto label_of_maximum(const WindowLine& line, int64_t start, int64_t lanes,
                                    Label label) {
  const T* keys = static_cast<const T*>(line.keys) + start;
  Vec<T> best = load_first(keys, lanes);
  auto chosen = label(0);
  for (int64_t i = 1; i < line.offset_count; ++i) {
    const Vec<T> key = load_first(keys + line.offsets[i], lanes);
    // The first NaN wins: it replaces any number, and nothing replaces it.
    const Vec<T> rival = best == best ? key : Vec<T>{};  // NOLINT(misc-redundant-expression)
    const Vec<T> bar = best == best ? best : Vec<T>{};   // NOLINT(misc-redundant-expression)
    chosen = rival <= bar ? chosen : label(i);
    best = rival <= bar ? best : key;
  }
  return chosen;
}

template <class T>
__attribute__((flatten)) void pick_at_max(const WindowLine& given) {
  const WindowLine line = given;
  for (int64_t window = 0; window < line.windows; ++window) {
    for_each_vector<T>(line.columns, [&](int64_t column, int64_t lanes) {
      const int64_t start = window * line.window_stride + column;
      const auto value_at = [&](int64_t i) {
        return load_first(static_cast<const T*>(line.in) + start + line.offsets[i], lanes);
      };
      store_first(static_cast<T*>(line.out) + window * line.columns + column,
                  label_of_maximum<T>(line, start, lanes, value_at), lanes);
    });
  }
}

template <class T>
__attribute__((flatten)) void add_at_max(const WindowLine& given) {
  using Numbers = Mask<Vec<T>>;
  const WindowLine line = given;
  const auto number = [](int64_t i) { return Numbers{} + static_cast<Element<Numbers>>(i); };
  for (int64_t window = 0; window < line.windows; ++window) {
    for_each_vector<T>(line.columns, [&](int64_t column, int64_t lanes) {
      const int64_t start = window * line.window_stride + column;
      const Numbers chosen = label_of_maximum<T>(line, start, lanes, number);
      const Vec<T> value =
          load_first(static_cast<const T*>(line.in) + window * line.columns + column, lanes);
      for (int64_t i = 0; i < line.offset_count; ++i) {
        T* out = static_cast<T*>(line.out) + start + line.offsets[i];
        store_first(out, load_first(out, lanes) + (chosen == number(i) ? value : Vec<T>{}), lanes);
      }
    });
  }
}

}  // namespace
}  // namespace steppe::cpu
