#include "cpu/cursors.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "system/machine.h"

namespace steppe::cpu {
namespace {

// Prefetching more than this for one iteration would evict the current iteration's data from the L2
// cache. An estimate.
constexpr std::int64_t kMostStreamedBytes = 192 << 10;
constexpr std::int64_t kLeastRowBytes = 32;

// Null unless the elements lie in evenly spaced runs.
std::optional<MemoryRows> as_memory_rows(const graph::Layout& layout, std::int64_t size) {
  std::vector<std::pair<std::int64_t, std::int64_t>> axes;
  for (std::size_t axis = 0; axis < layout.shape.size(); ++axis) {
    if (layout.shape[axis] == 0) return std::nullopt;
    if (layout.shape[axis] > 1 && layout.strides[axis] != 0)
      axes.emplace_back(layout.strides[axis] * size, layout.shape[axis]);
  }
  std::sort(axes.begin(), axes.end());
  MemoryRows rows{nullptr, size, 1, 0};
  for (const auto& [stride, length] : axes) {
    if (rows.rows == 1 && stride == rows.row_bytes) {
      rows.row_bytes *= length;
    } else if (rows.rows == 1 || stride == rows.rows * rows.row_stride) {
      if (rows.rows == 1) rows.row_stride = stride;
      rows.rows *= length;
    } else {
      return std::nullopt;
    }
  }
  return rows.row_bytes >= kLeastRowBytes ? std::optional(rows) : std::nullopt;
}

}  // namespace

void Cursors::follow(Builder& builder, Place& part) {
  if (part.moves.empty()) return;
  const std::int64_t size = size_of(part.dtype), stride = part.moves.back().stride;
  const std::optional<MemoryRows> rows = as_memory_rows(part.layout, size);
  // A smaller value is likely to be in the cache already.
  const std::int64_t least_bytes = system::machine().cache_bytes / 4;
  if (rows && stride != 0 && part.spec().bytes() / each_ * positions_ >= least_bytes &&
      streams_.size() < kMostStreams &&
      streamed_bytes_ + rows->rows * rows->row_bytes <= kMostStreamedBytes) {
    streams_.push_back({static_cast<int>(cursors_.size()), *rows});
    streamed_bytes_ += rows->rows * rows->row_bytes;
  }
  cursors_.push_back({builder.new_slot(), builder.use(part, 0), stride * size});
  const Place whole =
      std::exchange(part, builder.at_moving_slot(cursors_.back().slot, part.dtype, part.layout));
  builder.note_window(part, whole);
}

}  // namespace steppe::cpu
