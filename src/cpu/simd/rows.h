// Kernels for many short rows, where starting a loop for each would be most of the cost.
#pragma once

#include "cpu/simd/folds.h"
#include "cpu/simd/windows.h"

namespace steppe::cpu {
namespace {

template <class T>
__attribute__((flatten)) void fold_rows(graph::Op op, const RowPair* pairs, int64_t count,
                                        int64_t columns) {
  // The hardware prefetcher cannot guess where a row starts, but follows a long row by itself.
  constexpr int64_t kRowsAhead = 6, kBytesAhead = 4 * kLineBytes;
  const int64_t bytes_ahead = smaller(columns * int64_t{sizeof(T)}, kBytesAhead);
  with_fold<T>(op, [&](auto fold, T) {
    for (int64_t row = 0; row < count; ++row) {
      const RowPair& later = pairs[smaller(row + kRowsAhead, count - 1)];
      for (int64_t at = 0; at < bytes_ahead; at += kLineBytes) {
        __builtin_prefetch(static_cast<const char*>(later.from) + at);
        __builtin_prefetch(static_cast<const char*>(later.to) + at);
      }
      const T* from = static_cast<const T*>(pairs[row].from);
      T* to = static_cast<T*>(pairs[row].to);
      for_each_vector<T>(columns, [&](int64_t column, int64_t lanes) {
        store_first(to + column,
                    fold(load_first(to + column, lanes), load_first(from + column, lanes)), lanes);
      });
    }
  });
}

// A tile of one row has too few sums to hide their latency, and reads b in narrow strips. This
// streams a few whole rows of b at a time past the result.
template <class T>
__attribute__((flatten)) void multiply_row(const PanelProduct& given) {
  constexpr int64_t kColumnsAtOnce = 8192 / sizeof(T);
  const PanelProduct p = given;
  alignas(kLineBytes) T sums[kColumnsAtOnce];
  for (int64_t first = 0; first < p.columns; first += kColumnsAtOnce) {
    const int64_t columns = smaller(kColumnsAtOnce, p.columns - first);
    int64_t k = 0;
    const auto add = [&]<int kRows>(std::integral_constant<int, kRows>) {
      for (; k + kRows <= p.depth; k += kRows) {
        const T* b = static_cast<const T*>(p.b) + k * p.b_stride + first;
        Vec<T> factors[kRows];
        for (int i = 0; i < kRows; ++i)
          factors[i] = splat(static_cast<const T*>(p.a)[(k + i) * p.a_depth_stride]);
        for_each_vector<T>(columns, [&](int64_t column, int64_t lanes) {
          Vec<T> sum = k > 0 ? load(sums + column) : Vec<T>{};
#pragma GCC unroll 8
          for (int i = 0; i < kRows; ++i)
            sum += factors[i] * load_first(b + i * p.b_stride + column, lanes);
          store(sums + column, sum);
        });
      }
    };
    add(std::integral_constant<int, 8>{});
    add(std::integral_constant<int, 1>{});
    for_each_vector<T>(columns, [&](int64_t column, int64_t lanes) {
      Vec<T> sum = k > 0 ? load(sums + column) : Vec<T>{};
      if (p.addend != nullptr)
        sum += load_first(static_cast<const T*>(p.addend) + first + column, lanes);
      store_first(static_cast<T*>(p.out) + first + column, sum, lanes);
    });
  }
}

}  // namespace
}  // namespace steppe::cpu
