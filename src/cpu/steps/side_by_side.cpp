#include "cpu/steps/side_by_side.h"

#include "cpu/loops.h"
#include "cpu/steps/tiling.h"
#include "system/machine.h"

namespace steppe::cpu {

std::vector<SideBySide::Axis> SideBySide::merged_axes(const graph::Layout& layout, int first,
                                                      int end) {
  std::vector<Axis> axes;
  for (int axis = first; axis < end; ++axis) {
    const std::int64_t length = layout.shape[axis], stride = layout.strides[axis];
    if (length == 1) continue;
    if (axes.empty() || axes.back().stride != stride * length) axes.emplace_back();
    axes.back() = {axes.back().length * length, stride,
                   graph::product_of(layout.shape, axis + 1, end)};
  }
  if (axes.empty()) axes.emplace_back();
  return axes;
}

SideBySide::SideBySide(Builder& builder, const Place& place, int batch_axes)
    : start_(builder.use(place)),
      move_(cast_loop(place.dtype, place.dtype)),
      element_bytes_(size_of(place.dtype)),
      elements_(graph::product_of(place.shape(), batch_axes, place.shape().size())),
      batch_(merged_axes(place.layout, 0, batch_axes)),
      lines_{{0, 0}} {
  std::vector<Axis> axes =
      merged_axes(place.layout, batch_axes, static_cast<int>(place.shape().size()));
  const auto adjacent = std::ranges::find(axes.begin(), axes.end() - 1, 1, &Axis::stride);
  const auto chosen = axes.back().stride == 1 ? axes.end() - 1 : adjacent;
  along_ = *chosen;
  axes.erase(chosen);
  for (const Axis& axis : axes) {
    for (const auto& [offset, number] : std::exchange(lines_, {})) {
      for (std::int64_t i = 0; i < axis.length; ++i)
        lines_.emplace_back(offset + i * axis.stride, number + i * axis.span);
    }
  }
}

std::int64_t SideBySide::bytes(std::int64_t width) const {
  return ceil_div(elements_ * width * element_bytes_, kCacheLine) * kCacheLine;
}

// Calls move(offset in memory, element's number, first lane, lanes) for each line of each run of
// evenly spaced items.
template <class Move>
void SideBySide::for_each_rectangle(runtime::Range items, Move move) const {
  for (std::int64_t item = items.begin, count = 0; item < items.end; item += count) {
    std::int64_t start = 0, position = item;
    count = items.end - item;
    for (std::size_t axis = batch_.size() - 1; axis > 0; position /= batch_[axis--].length) {
      const std::int64_t index = position % batch_[axis].length;
      if (axis + 1 == batch_.size()) count = std::min(count, batch_[axis].length - index);
      start += index * batch_[axis].stride;
    }
    start += position * batch_[0].stride;
    for (const auto& [offset, number] : lines_)
      move(start + offset, number, item - items.begin, count);
  }
}

void SideBySide::gather(const Frame& frame, runtime::Range items, std::byte* block,
                        std::int64_t width) const {
  for_each_rectangle(
      items, [&](std::int64_t offset, std::int64_t number, std::int64_t lane, std::int64_t lanes) {
        move_({along_.length,
               lanes,
               block + (number * width + lane) * element_bytes_,
               along_.span * width,
               {{frame[start_] + offset * element_bytes_, along_.stride, batch_.back().stride}}});
      });
}

void SideBySide::scatter(const std::byte* block, std::int64_t width, runtime::Range items,
                         const Frame& frame) const {
  for_each_rectangle(
      items, [&](std::int64_t offset, std::int64_t number, std::int64_t lane, std::int64_t lanes) {
        move_({lanes,
               along_.length,
               frame[start_] + offset * element_bytes_,
               batch_.back().stride,
               {{block + (number * width + lane) * element_bytes_, 1, along_.span * width}}});
      });
}

std::int64_t block_width(std::int64_t item_bytes) {
  // The rest of the L1 cache is left for the items' sources and destinations. The share is an
  // estimate.
  const std::int64_t block_bytes = system::machine().topology.first.bytes * 3 / 8;
  // A width of an odd number of cache lines spreads an item's elements over all cache sets.
  constexpr std::int64_t kLine = kCacheLine / sizeof(float);
  return ((std::max<std::int64_t>(block_bytes / item_bytes / kLine, 1) - 1) | 1) * kLine;
}

Blocks::Blocks(Builder& builder, std::int64_t count, std::int64_t width, double cycles_each)
    : count_(count),
      width_(std::clamp<std::int64_t>(count, 1, width)),
      grain_(std::min<std::int64_t>(width_, kernels().fold32.lanes)),
      sharing_(builder, cycles_each * static_cast<double>(count), ceil_div(count, grain_)) {}

}  // namespace steppe::cpu
