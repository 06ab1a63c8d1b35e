// How a chain's shape, of at least two axes, is cut into tiles that stay in the L1 cache.
#pragma once

#include <algorithm>

#include "cpu/steps/chain_step.h"
#include "system/machine.h"

namespace steppe::cpu {

using system::kCacheLine;

inline std::int64_t ceil_div(std::int64_t a, std::int64_t b) { return (a + b - 1) / b; }

struct Tiling {
  // If a tile `transposes` an operand, it gets enough rows to use whole cache lines of that
  // operand. The last `inner` of the outer axes vary faster in memory than the rows, so tiles
  // advance along those first.
  Tiling(const Shape& shape, bool transposes, int inner)
      : outer(shape.begin(), shape.end() - 2),
        first_inner(std::ssize(outer) - inner),
        rows(shape[shape.size() - 2]),
        columns(shape.back()),
        tile_columns(std::min(columns, transposes ? widest_with_rows() : kTileElements)),
        tile_rows(transposes ? std::min(rows, std::max(kTileElements / tile_columns / kSide,
                                                       std::int64_t{1}) *
                                                  kSide)
                             : ceil_div(rows, ceil_div(rows, kTileElements / tile_columns))),
        column_tiles(ceil_div(columns, tile_columns)),
        row_tiles(ceil_div(rows, tile_rows)),
        tiles(element_count(outer) * row_tiles * column_tiles) {}

  // The side of the squares that are transposed in registers.
  static constexpr std::int64_t kSide = 16;

  // The columns of a tile that transposes. Whole rows let every loop treat the tile as one row,
  // which is worth a tile of up to twice the size.
  std::int64_t widest_with_rows() const {
    const std::int64_t usual = kTileElements / std::min(rows, kSide) / kSide * kSide;
    return columns <= 2 * usual ? columns : usual;
  }

  // A tile's first element, as an index into the shape.
  class Position {
   public:
    Position(const Tiling& tiling, std::int64_t tile)
        : tiling_(tiling), row_axis_(std::ssize(tiling.outer)) {
      if (tile == 0) return;
      index_[row_axis_ + 1] = tile % tiling.column_tiles * tiling.tile_columns;
      tile /= tiling.column_tiles;
      for (auto axis = row_axis_; axis-- > tiling.first_inner; tile /= tiling.outer[axis])
        index_[axis] = tile % tiling.outer[axis];
      index_[row_axis_] = tile % tiling.row_tiles * tiling.tile_rows;
      tile /= tiling.row_tiles;
      for (auto axis = tiling.first_inner; axis-- > 0; tile /= tiling.outer[axis])
        index_[axis] = tile % tiling.outer[axis];
    }

    std::int64_t rows() const {
      return std::min(tiling_.tile_rows, tiling_.rows - index_[row_axis_]);
    }
    std::int64_t columns() const {
      return std::min(tiling_.tile_columns, tiling_.columns - index_[row_axis_ + 1]);
    }

    std::int64_t offset(const std::int64_t* strides) const {
      std::int64_t total = 0;
      for (int axis = 0; axis < row_axis_ + 2; ++axis) total += index_[axis] * strides[axis];
      return total;
    }

    void advance() {
      if ((index_[row_axis_ + 1] += tiling_.tile_columns) < tiling_.columns) return;
      index_[row_axis_ + 1] = 0;
      for (auto axis = row_axis_; axis-- > tiling_.first_inner; index_[axis] = 0) {
        if (++index_[axis] < tiling_.outer[axis]) return;
      }
      if ((index_[row_axis_] += tiling_.tile_rows) < tiling_.rows) return;
      index_[row_axis_] = 0;
      for (auto axis = tiling_.first_inner; axis-- > 0 && ++index_[axis] == tiling_.outer[axis];)
        index_[axis] = 0;
    }

   private:
    const Tiling& tiling_;
    std::ptrdiff_t row_axis_;
    std::int64_t index_[kMaxRank + 2] = {};
  };

  Shape outer;
  std::ptrdiff_t first_inner;
  std::int64_t rows, columns, tile_columns, tile_rows, column_tiles, row_tiles, tiles;
};

}  // namespace steppe::cpu
