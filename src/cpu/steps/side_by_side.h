// For work on many small items, such as short rows, signals or matrices. A block of them is
// transposed into the scratch, so that vectors run along the batch: element e of item i is at e *
// width + i.
#pragma once

#include <algorithm>

#include "cpu/builder.h"
#include "cpu/sharing.h"
#include "graph/tile.h"

namespace steppe::cpu {

// Moves the items of one place. Its first axes are the batch, and the others an item's.
class SideBySide {
 public:
  // As with Builder::use, the step must be emitted next.
  SideBySide(Builder& builder, const Place& place, int batch_axes);

  // The size of a block, rounded up to whole cache lines.
  std::int64_t bytes(std::int64_t width) const;
  void gather(const Frame& frame, runtime::Range items, std::byte* block, std::int64_t width) const;
  // The last axis of an item must be contiguous in the place.
  void scatter(const std::byte* block, std::int64_t width, runtime::Range items,
               const Frame& frame) const;

 private:
  struct Axis {
    std::int64_t length = 1, stride = 1;
    // For an item's axis: how many elements one step spans in C order.
    std::int64_t span = 1;
  };

  static std::vector<Axis> merged_axes(const graph::Layout& layout, int first, int end);
  template <class Move>
  void for_each_rectangle(runtime::Range items, Move move) const;

  Operand start_;
  graph::TileLoop move_;
  std::int64_t element_bytes_, elements_;
  std::vector<Axis> batch_;
  // One move covers the axis `along_`. `lines_` has an entry for each position of the item's other
  // axes: its offset in memory, and its element's number.
  Axis along_;
  std::vector<std::pair<std::int64_t, std::int64_t>> lines_;
};

// A width for blocks that stay in the L1 cache, if each item takes `item_bytes`.
std::int64_t block_width(std::int64_t item_bytes);

// Divides a batch among threads, and each thread's share into blocks.
class Blocks {
 public:
  Blocks(Builder& builder, std::int64_t count, std::int64_t width, double cycles_each);

  int parts() const { return sharing_.threads; }
  std::int64_t width() const { return width_; }

  // Calls fn(scratch, items).
  template <class Fn>
  void run(const Frame& frame, Fn fn) const {
    sharing_.run(count_, grain_, [&](runtime::Range share, int seat) {
      for (std::int64_t first = share.begin; first < share.end; first += width_)
        fn(frame.scratch(seat), runtime::Range{first, std::min(share.end, first + width_)});
    });
  }

 private:
  std::int64_t count_, width_, grain_;
  Sharing sharing_;
};

}  // namespace steppe::cpu
