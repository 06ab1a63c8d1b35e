#include "compile/memory_plan.h"

#include <algorithm>
#include <limits>
#include <map>
#include <numeric>
#include <set>
#include <tuple>

#include "system/machine.h"

namespace steppe::compile {
namespace {

using system::kCacheLine;

constexpr std::int64_t kPage = 4096;
// Up to this many buffers, comparing each with all others takes under a millisecond.
constexpr std::size_t kManyBuffers = 1000;

// Buffers of whole pages get a few more lines: at equal offsets within a page, streams that run
// side by side would compete for the same cache sets.
std::int64_t padded(std::int64_t bytes) {
  const std::int64_t lines = (bytes + kCacheLine - 1) / kCacheLine * kCacheLine;
  return lines > 0 && lines % kPage == 0 ? lines + 5 * kCacheLine : lines;
}

// Places the buffers in `order`, each in the lowest gap that is free for all its life.
MemoryPlan place_in_order(const std::vector<Lifetime>& buffers,
                          const std::vector<std::size_t>& order, std::int64_t piece_bytes) {
  struct Placed {
    std::int64_t offset, end, first, last;
  };
  std::vector<Placed> by_offset;
  MemoryPlan plan{std::vector<std::int64_t>(buffers.size())};
  for (const std::size_t index : order) {
    const Lifetime& buffer = buffers[index];
    const std::int64_t bytes = std::min(padded(buffer.bytes), piece_bytes);
    std::int64_t offset = 0;
    auto next = by_offset.begin();
    for (; next != by_offset.end() && next->offset < offset + bytes; ++next) {
      if (next->first > buffer.last || buffer.first > next->last || next->end <= offset) continue;
      offset = next->end;
      if (const std::int64_t left = piece_bytes - offset % piece_bytes; left < bytes)
        offset += left;
    }
    next = std::upper_bound(by_offset.begin(), next, offset,
                            [](std::int64_t at, const Placed& other) { return at < other.offset; });
    by_offset.insert(next, {offset, offset + bytes, buffer.first, buffer.last});
    plan.offsets[index] = offset;
    const auto piece = static_cast<std::size_t>(offset / piece_bytes);
    plan.pieces.resize(std::max(plan.pieces.size(), piece + 1));
    plan.pieces[piece] = std::max(plan.pieces[piece], offset % piece_bytes + bytes);
  }
  return plan;
}

// Goes through the steps, and puts each buffer in the smallest gap that is free when its life
// begins. That may waste more than place_in_order, but its time does not grow with the square of
// the buffers.
MemoryPlan place_in_time(const std::vector<Lifetime>& buffers) {
  std::vector<std::tuple<std::int64_t, bool, std::size_t>> events;
  for (std::size_t i = 0; i < buffers.size(); ++i) {
    if (buffers[i].bytes == 0) continue;
    events.emplace_back(buffers[i].first, false, i);
    events.emplace_back(buffers[i].last, true, i);
  }
  std::ranges::sort(events);
  MemoryPlan plan{std::vector<std::int64_t>(buffers.size()), {0}};
  // The last gap has no end.
  std::map<std::int64_t, std::int64_t> gap_at;
  std::set<std::pair<std::int64_t, std::int64_t>> gaps_by_size;
  const auto open = [&](std::int64_t offset, std::int64_t bytes) {
    if (bytes > 0) gaps_by_size.emplace(gap_at[offset] = bytes, offset);
  };
  const auto close = [&](auto gap) {
    const auto [offset, bytes] = *gap;
    gaps_by_size.erase({bytes, offset});
    gap_at.erase(gap);
    return bytes;
  };
  open(0, std::numeric_limits<std::int64_t>::max());
  for (const auto& [time, ends, index] : events) {
    std::int64_t bytes = padded(buffers[index].bytes);
    if (!ends) {
      const auto gap = gaps_by_size.lower_bound({bytes, 0});
      if (gap == gaps_by_size.end()) return {{}, {std::numeric_limits<std::int64_t>::max()}};
      const std::int64_t offset = plan.offsets[index] = gap->second;
      open(offset + bytes, close(gap_at.find(offset)) - bytes);
      plan.pieces[0] = std::max(plan.pieces[0], offset + bytes);
      continue;
    }
    std::int64_t offset = plan.offsets[index];
    if (const auto next = gap_at.find(offset + bytes); next != gap_at.end()) bytes += close(next);
    if (auto before = gap_at.lower_bound(offset);
        before != gap_at.begin() &&
        std::prev(before)->first + std::prev(before)->second == offset) {
      offset = (--before)->first;
      bytes += close(before);
    }
    open(offset, bytes);
  }
  return plan;
}

std::int64_t bytes_in(const MemoryPlan& plan) {
  return std::accumulate(plan.pieces.begin(), plan.pieces.end(), std::int64_t{0});
}

}  // namespace

// Places the largest buffers first. If that wastes much, it tries again with buffers of one size in
// the order of their lives, so that each can take the place of one that has ended.
MemoryPlan plan_memory(const std::vector<Lifetime>& buffers, std::int64_t piece_bytes) {
  std::int64_t least = 0;
  for (const std::size_t i : alive_when_fullest(buffers)) least += padded(buffers[i].bytes);
  if (buffers.size() > kManyBuffers) {
    MemoryPlan quick = place_in_time(buffers);
    if (bytes_in(quick) <= std::min(least + least / 16 + kPage, piece_bytes)) return quick;
  }
  std::vector<std::size_t> order(buffers.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, [&](std::size_t i) { return -buffers[i].bytes; });
  MemoryPlan plan = place_in_order(buffers, order, piece_bytes);
  const std::int64_t worthwhile = bytes_in(plan) - bytes_in(plan) / 8;
  if (least >= worthwhile) return plan;
  std::ranges::stable_sort(
      order, {}, [&](std::size_t i) { return std::pair(-buffers[i].bytes, buffers[i].first); });
  MemoryPlan other = place_in_order(buffers, order, piece_bytes);
  return bytes_in(other) < worthwhile ? std::move(other) : std::move(plan);
}

std::vector<std::size_t> alive_when_fullest(const std::vector<Lifetime>& buffers) {
  std::vector<std::int64_t> in_use;
  for (const Lifetime& buffer : buffers) {
    in_use.resize(std::max<std::size_t>(in_use.size(), buffer.last + 2));
    in_use[buffer.first] += buffer.bytes;
    in_use[buffer.last + 1] -= buffer.bytes;
  }
  std::partial_sum(in_use.begin(), in_use.end(), in_use.begin());
  const std::int64_t fullest = std::max_element(in_use.begin(), in_use.end()) - in_use.begin();
  std::vector<std::size_t> alive;
  for (std::size_t i = 0; i < buffers.size(); ++i) {
    if (buffers[i].first <= fullest && fullest <= buffers[i].last) alive.push_back(i);
  }
  return alive;
}

}  // namespace steppe::compile
