// A sum that a chain takes tile by tile.
#pragma once

#include <cstring>

#include "cpu/loops.h"
#include "cpu/steps/chain.h"

namespace steppe::cpu {

// Each thread adds its tiles into a running share in its scratch, and that now and then into a
// total share, so that no float32 takes in very many terms. The shares are added in a fixed order.
class TileSum {
 public:
  // Takes its room from `scratch_end` on, and moves that past it.
  TileSum(Builder& builder, const Chain::Value& sum, std::int64_t& scratch_end)
      : result_(builder.use(sum.place.value())),
        accumulates_(sum.role == Chain::Role::AddedSum),
        size_(size_of(sum.dtype)),
        kernels_(kernels().along_axis(sum.dtype)),
        add_(elementwise_loop(graph::Op::Add, sum.dtype)) {
    const graph::Layout& layout = sum.place->layout;
    for (std::size_t axis = 0; axis < layout.shape.size(); ++axis) {
      if (layout.strides[axis] != 0) elements_ *= layout.shape[axis];
    }
    row_stride_ = layout.strides.end()[-2];
    sums_rows_ = layout.strides.back() == 0;
    const std::int64_t room = (elements_ * size_ + 63) / 64 * 64;
    running_ = scratch_end;
    total_ = running_ + room;
    scratch_end = total_ + room;
  }

  std::int64_t elements() const { return elements_; }
  std::byte* running(std::byte* scratch) const { return scratch + running_; }

  void start(std::byte* scratch) const { std::memset(scratch + running_, 0, elements_ * size_); }

  // The tile's first input holds the terms, and its `out` is their place in the running share.
  void take(const graph::Tile& tile) const {
    const auto fold = sums_rows_ ? kernels_->fold_each_row : kernels_->fold_each_column;
    const std::int64_t at_once = row_stride_ == (sums_rows_ ? 1 : 0) ? tile.rows : 1;
    const std::int64_t stride = tile.in[0].row_stride;
    for (std::int64_t row = 0; row < tile.rows; row += at_once) {
      const auto* terms = static_cast<const std::byte*>(tile.in[0].data) + row * stride * size_;
      fold(graph::Op::Add, {terms, at_once, tile.columns, stride, 1},
           static_cast<std::byte*>(tile.out) + row * row_stride_ * size_, true);
    }
  }

  // Moves the running share into the total one.
  void flush(std::byte* scratch, bool is_first) const {
    move(scratch + running_, scratch + total_, !is_first);
  }

  void finish(const Frame& frame, int parts) const {
    for (int part = 0; part < parts; ++part) {
      move(frame.scratch(part) + total_, frame[result_], accumulates_ || part > 0);
    }
  }

 private:
  void move(const std::byte* from, std::byte* to, bool adds) const {
    if (adds) return add_({.columns = elements_, .out = to, .in = {{to}, {from}}});
    std::memcpy(to, from, elements_ * size_);
  }

  Operand result_;
  bool accumulates_;
  std::int64_t size_;
  const AxisKernels* kernels_;
  graph::TileLoop add_;
  std::int64_t elements_ = 1;
  std::int64_t row_stride_;
  bool sums_rows_;
  std::int64_t running_, total_;
};

}  // namespace steppe::cpu
