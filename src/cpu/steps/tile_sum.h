// A sum that a chain takes tile by tile.
#pragma once

#include <cstring>

#include "cpu/loops.h"
#include "cpu/sharing.h"
#include "cpu/steps/chain.h"
#include "system/machine.h"

namespace steppe::cpu {

// A thread adds its tiles into a running sum in its scratch, and now and then flushes that into its
// share (a partial sum), so that no float32 takes very many terms. The shares are added in a fixed
// order.
class TileSum {
 public:
  // Reserves scratch from `scratch_end` on, and advances `scratch_end`.
  TileSum(Builder& builder, const Chain::Value& sum, int shares, std::int64_t& scratch_end)
      : result_(builder.use(sum.place.value())),
        accumulates_(sum.role == Chain::Role::AddedSum),
        shares_(shares),
        size_(size_of(sum.dtype)),
        kernels_(kernels().along_axis(sum.dtype)),
        add_(elementwise_loop(graph::Op::Add, sum.dtype)) {
    const graph::Layout& layout = sum.place->layout;
    for (std::size_t axis = 0; axis < layout.shape.size(); ++axis) {
      if (layout.strides[axis] != 0) elements_ *= layout.shape[axis];
    }
    row_stride_ = layout.strides.end()[-2];
    sums_rows_ = layout.strides.back() == 0;
    room_ = (elements_ * size_ + 63) / 64 * 64;
    running_ = scratch_end;
    scratch_end += shares == 1 ? 2 * room_ : room_;
    if (shares == 1) return;
    first_share_ = builder.use(builder.allocate({DType::UInt8, {shares, room_}}), 0);
    adding_ = {builder, static_cast<double>(shares * room_) / system::rates().far_bytes(),
               room_ / 64};
  }

  std::int64_t elements() const { return elements_; }
  std::byte* running(std::byte* scratch) const { return scratch + running_; }

  void start(std::byte* scratch) const { std::memset(scratch + running_, 0, elements_ * size_); }

  // The tile's first input holds the terms, and its `out` is their place in the running sum.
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

  // Moves the running sum into a share.
  void flush(const Frame& frame, std::byte* scratch, int share, bool is_first) const {
    move(scratch + running_, share_at(frame, share), {0, elements_}, !is_first);
  }

  void finish(const Frame& frame) const {
    adding_.run(elements_, 64 / size_, [&](runtime::Range some, int) {
      for (int share = 0; share < shares_; ++share)
        move(share_at(frame, share), frame[result_], some, accumulates_ || share > 0);
    });
  }

 private:
  // If there is only one share, it is in the scratch.
  std::byte* share_at(const Frame& frame, int share) const {
    return shares_ == 1 ? running(frame.scratch(0)) + room_ : frame[first_share_] + share * room_;
  }

  void move(const std::byte* from, std::byte* to, runtime::Range some, bool adds) const {
    from += some.begin * size_;
    to += some.begin * size_;
    if (adds) return add_({.columns = some.size(), .out = to, .in = {{to}, {from}}});
    std::memcpy(to, from, some.size() * size_);
  }

  Operand result_, first_share_;
  bool accumulates_;
  int shares_;
  Sharing adding_;
  std::int64_t size_;
  const AxisKernels* kernels_;
  graph::TileLoop add_;
  std::int64_t elements_ = 1;
  std::int64_t row_stride_;
  bool sums_rows_;
  std::int64_t running_, room_;
};

}  // namespace steppe::cpu
