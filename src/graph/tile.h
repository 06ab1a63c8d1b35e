// The calling convention of element-wise loops, plain and vectorised alike.
#pragma once

#include <cstdint>

namespace steppe::graph {

inline constexpr int kMaxTileInputs = 3;

// A rectangle of elements. Strides count elements, and 0 repeats one. The output's columns are
// adjacent; it may be the same memory as an input of its dtype, but may not overlap one otherwise.
struct Tile {
  struct Input {
    const void* data = nullptr;
    std::int64_t row_stride = 0;
    std::int64_t column_stride = 1;
  };

  std::int64_t rows = 1;
  std::int64_t columns = 1;
  void* out = nullptr;
  std::int64_t out_row_stride = 0;
  Input in[kMaxTileInputs];
};

using TileLoop = void (*)(const Tile&);

}  // namespace steppe::graph
