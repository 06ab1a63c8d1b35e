// A pass without loads copies a long run of words. Its first Load gives the run's source, and its
// `count` is the step from word to word: 1, or 0 for a broadcast.
#include "cpu/steps/shuffle_plan.h"

#include <algorithm>

namespace steppe::cpu {
namespace {

// How many words from the first on are adjacent in one source, or all the same word of it.
std::int64_t run_of_words(std::span<const WordOrigin> origins) {
  if (origins.size() < 2) return 1;
  const std::int64_t step = origins[1].offset == origins[0].offset ? 0 : 1;
  std::int64_t count = 1;
  while (count < std::ssize(origins) && origins[count].source == origins[0].source &&
         origins[count].offset == origins[0].offset + count * step)
    ++count;
  return count;
}

}  // namespace

std::size_t Shuffler::plan(std::span<const WordOrigin> origins, const WordExtent* extents,
                           bool adds, ShufflePass* passes) const {
  ShufflePass* next = passes;
  // The start of the unbroken run of written words that leads up to `at`.
  std::int64_t written_from = 0;
  for (std::int64_t at = 0; at < std::ssize(origins);) {
    if (origins[at].source < 0) {
      written_from = ++at;
      continue;
    }
    if (const std::int64_t run = adds ? 0 : run_of_words(origins.subspan(at)); run >= lanes_) {
      const int step = origins[at + 1].offset == origins[at].offset ? 0 : 1;
      *next++ = {.offset = at,
                 .count = static_cast<int>(run),
                 .loads = {{origins[at].offset, origins[at].source, step, {}}}};
      at += run;
      continue;
    }
    std::int64_t end = at + 1;
    while (end < std::min(at + lanes_, std::ssize(origins)) && origins[end].source >= 0) ++end;
    // A whole vector is stored faster than most of one, so the store may overlap words that are
    // already written.
    const bool overlaps = !adds && 2 * (end - at) > lanes_ && end - lanes_ >= written_from;
    const std::int64_t first = overlaps ? end - lanes_ : at;
    const ShufflePass empty{.offset = first, .count = static_cast<int>(end - first), .adds = adds};
    next = plan_vector(&origins[first], extents, empty, next);
    at = end;
  }
  return next - passes;
}

ShufflePass* Shuffler::plan_vector(const WordOrigin* origins, const WordExtent* extents,
                                   ShufflePass first, ShufflePass* passes) const {
  *passes = first;
  first.keeps = true;
  for (std::uint32_t left = (1U << first.count) - 1; left != 0;) {
    if (passes->load_count == kMostShuffleLoads) *++passes = first;
    const auto is_left = [&](int lane) { return (left >> lane & 1) != 0; };
    WordOrigin lowest = origins[__builtin_ctz(left)];
    for (int lane = 0; lane < first.count; ++lane) {
      if (is_left(lane) && origins[lane].source == lowest.source)
        lowest.offset = std::min(lowest.offset, origins[lane].offset);
    }
    const WordExtent& extent = extents[lowest.source];
    ShufflePass::Load& load = passes->loads[passes->load_count++];
    load.source = lowest.source;
    load.count = static_cast<int>(std::min(lanes_, extent.end - extent.begin));
    load.offset = std::min(lowest.offset, extent.end - load.count);
    std::ranges::fill(load.lanes, -1);
    for (int lane = 0; lane < first.count; ++lane) {
      const std::int64_t word = origins[lane].offset - load.offset;
      if (!is_left(lane) || origins[lane].source != load.source || word >= load.count) continue;
      load.lanes[lane] = static_cast<std::int8_t>(word);
      left &= ~(1U << lane);
    }
  }
  return passes + 1;
}

// A permutation across a vector's halves takes 1.5 cycles on Zen 3.
double Shuffler::cycles(std::span<const ShufflePass> passes) const {
  double total = 0;
  for (const ShufflePass& pass : passes) {
    total += pass.load_count == 0 ? 2 + static_cast<double>(pass.count) / lanes_
                                  : 1.5 * pass.load_count + (pass.count < lanes_ ? 2 : 0.5);
  }
  return total;
}

std::int64_t Shuffler::items_at_once(std::int64_t words) {
  constexpr std::int64_t kWordsAtOnce = 2048, kLeastItems = 8;
  return std::max(kWordsAtOnce / words, kLeastItems);
}

void Shuffler::run(std::span<const ShufflePass> passes, const ShuffleSource* sources,
                   std::byte* out, std::int64_t out_stride, std::int64_t items) const {
  for (const ShufflePass& pass : passes) {
    if (pass.load_count > 0) {
      shuffle_(pass, sources, out, out_stride, items);
      continue;
    }
    const ShufflePass::Load& run = pass.loads[0];
    const ShuffleSource& source = sources[run.source];
    const auto* from = static_cast<const std::byte*>(source.data) + run.offset * kWordBytes;
    move_({items,
           pass.count,
           out + pass.offset * kWordBytes,
           out_stride,
           {{from, source.stride, run.count}}});
  }
}

}  // namespace steppe::cpu
