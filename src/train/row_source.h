// Copies rows of a borrowed array into a batch.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "graph/tile.h"
#include "steppe/tensor.h"

namespace steppe::train {

class RowSource {
 public:
  // Throws ShapeError unless both have a first axis and agree on the others.
  RowSource(const ArrayView& array, const TensorSpec& batch);

  std::int64_t row_bytes() const { return row_bytes_; }

  // Writes `count` rows to `out`, converted: those that `order` names from position `first` on,
  // or consecutive ones if it is empty. Throws IndexError if `order` names no row.
  void gather(std::span<const std::int64_t> order, std::int64_t first, std::int64_t count,
              std::byte* out) const;

 private:
  void copy_row(const std::byte* row, std::byte* out) const;

  // The first row.
  ArrayView row_;
  std::int64_t rows_ = 0;
  std::int64_t row_stride_ = 0;
  DType dtype_;
  std::int64_t row_elements_ = 0;
  std::int64_t row_bytes_ = 0;
  // Set where a row's elements are aligned and evenly spaced, so that one loop converts them.
  graph::TileLoop convert_ = nullptr;
  std::int64_t element_stride_ = 1;
};

}  // namespace steppe::train
