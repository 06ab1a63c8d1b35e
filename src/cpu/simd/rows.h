// Kernels for many short rows, where starting a loop for each would be most of the cost.
#pragma once

#include "cpu/simd/windows.h"

namespace steppe::cpu {
namespace {

template <class T>
__attribute__((flatten)) void add_rows(const MatrixView& given, const int64_t* starts,
                                       void* table) {
  const MatrixView in = given;
  for (int64_t row = 0; row < in.rows; ++row) {
    const T* from = static_cast<const T*>(in.data) + row * in.row_stride;
    T* to = static_cast<T*>(table) + starts[row];
    for_each_vector<T>(in.columns, [&](int64_t column, int64_t lanes) {
      store_first(to + column, load_first(to + column, lanes) + load_first(from + column, lanes),
                  lanes);
    });
  }
}

template <class T>
void spread_columns(const graph::Tile& given) {
  const graph::Tile tile = given;
  for (int64_t row = 0; row < tile.rows; ++row) {
    const Vec<T> value = splat(static_cast<const T*>(tile.in[0].data)[row * tile.in[0].row_stride]);
    T* to = static_cast<T*>(tile.out) + row * tile.out_row_stride;
    for (int64_t column = 0; column < tile.columns; column += kLanes<T>) store(to + column, value);
  }
}

}  // namespace
}  // namespace steppe::cpu
