#include "cpu/steps/shuffle.h"

#include <algorithm>
#include <numeric>

#include "cpu/sharing.h"
#include "cpu/steps/shuffle_plan.h"
#include "graph/message.h"
#include "graph/traverse.h"

namespace steppe::cpu {
namespace {

// These estimates bound the time to plan. A copy of under kLeastWordsToShuffle takes about as long
// as starting a step.
constexpr std::int64_t kMostItemWords = 2048, kLeastWordsToShuffle = 512;
constexpr std::size_t kMostShuffledCopies = 64;
constexpr double kCyclesToStartPass = 16;

// A copy in 4-byte words, with the axes in the memory order of its destination.
struct WordCopy {
  graph::Layout from, to;
};

std::vector<WordCopy> in_words(std::span<const Copy> copies) {
  const std::size_t rank = copies[0].second.shape().size();
  Shape spacing(rank, 0);
  for (const auto& [from, to] : copies) {
    for (std::size_t axis = 0; axis < rank; ++axis) {
      if (spacing[axis] == 0 && to.shape()[axis] > 1) spacing[axis] = std::abs(to.strides()[axis]);
    }
  }
  std::vector<int> order;
  for (int axis = 0; axis < rank; ++axis) {
    if (spacing[axis] != 0) order.push_back(axis);
  }
  std::ranges::stable_sort(order, {}, [&](int axis) { return -spacing[axis]; });
  const auto of = [&](const Place& place) {
    const std::int64_t words = size_of(place.dtype) / kWordBytes;
    graph::Layout layout = place.layout.transposed(order);
    for (std::int64_t& stride : layout.strides) stride *= words;
    return graph::Layout{graph::joined(layout.shape, Shape{words}),
                         graph::joined(layout.strides, Shape{1}), layout.offset * words};
  };
  std::vector<WordCopy> found;
  for (const auto& [from, to] : copies) found.push_back({of(from), of(to)});
  return found;
}

// The length of the runs of words that are contiguous in the destination, and contiguous or
// constant in the source.
std::int64_t run_of(const WordCopy& copy) {
  std::int64_t run = 1;
  const bool is_fill = copy.from.distinct_elements() == 1;
  for (std::size_t axis = copy.to.shape.size(); axis-- > 0;) {
    if (copy.to.shape[axis] == 1) continue;
    if (copy.to.strides[axis] != run || (!is_fill && copy.from.strides[axis] != run)) break;
    run *= copy.to.shape[axis];
  }
  return run;
}

// An estimate for the copy as a chain, which transposes in registers if both sides are long enough.
double cycles_alone(const WordCopy& copy) {
  constexpr std::int64_t kLeastSide = 4, kLongSide = 32;
  const auto words = static_cast<double>(element_count(copy.to.shape));
  const auto side = [](const graph::Layout& layout) {
    std::int64_t length = 1;
    for (std::size_t axis = 0; axis < layout.shape.size(); ++axis)
      length = layout.strides[axis] == 1 ? std::max(length, layout.shape[axis]) : length;
    return length;
  };
  const std::int64_t run = run_of(copy), read = side(copy.from), written = side(copy.to);
  const bool transposes =
      run == 1 && (std::min(read, written) >= kLeastSide || std::max(read, written) >= kLongSide);
  return words * (transposes ? 0.5 : 0.125 + 2 / static_cast<double>(run));
}

// Calls visit(from, to) with the offsets of each word of an item.
template <class Visit>
void for_each_word(const WordCopy& copy, std::size_t axis, std::int64_t from, std::int64_t to,
                   const Visit& visit) {
  if (axis == copy.to.shape.size()) return visit(from, to);
  for (std::int64_t i = 0; i < copy.to.shape[axis]; ++i) {
    for_each_word(copy, axis + 1, from + i * copy.from.strides[axis],
                  to + i * copy.to.strides[axis], visit);
  }
}

WordExtent extent_from(const graph::Layout& layout, std::size_t first_axis) {
  WordExtent extent{layout.offset, layout.offset + 1};
  for (std::size_t axis = first_axis; axis < layout.shape.size(); ++axis) {
    const std::int64_t reach = (layout.shape[axis] - 1) * layout.strides[axis];
    (reach < 0 ? extent.begin : extent.end) += reach;
  }
  return extent;
}

WordExtent hull_of(const WordExtent& a, const WordExtent& b) {
  return {std::min(a.begin, b.begin), std::max(a.end, b.end)};
}

// `shape` counts the items. Those along its last axis are called rows.
struct ShuffleDesign {
  struct Stream {
    int buffer;
    // In words: the origin of the passes' offsets, and a stride for each axis.
    std::int64_t start;
    Shape strides;
  };

  Shape shape;
  // The sources, and then the destination.
  std::vector<Stream> streams;
  // Short rows that are contiguous in the destination are taken `group` at a time, to fill whole
  // vectors.
  std::int64_t group = 1, rows_at_once = 1;
  std::vector<ShufflePass> for_group, for_row;
  double cycles = 0;

  void merge_axes() {
    for (std::size_t axis = shape.size() - 1; axis > 0; --axis) {
      if (!std::ranges::all_of(streams, [&](const Stream& stream) {
            return stream.strides[axis - 1] == stream.strides[axis] * shape[axis];
          }))
        continue;
      shape[axis] *= shape[axis - 1];
      const auto outer = static_cast<std::ptrdiff_t>(axis) - 1;
      shape.erase(shape.begin() + outer);
      for (Stream& stream : streams) stream.strides.erase(stream.strides.begin() + outer);
    }
  }

  std::vector<ShufflePass> passes_for(std::int64_t rows, const std::vector<WordOrigin>& origins,
                                      std::vector<WordExtent> extents) const {
    std::vector<WordOrigin> all;
    for (std::int64_t row = 0; row < rows; ++row) {
      for (const auto& [source, offset] : origins)
        all.push_back({source, source < 0 ? 0 : offset + row * streams[source].strides.back()});
    }
    for (std::size_t i = 0; i < extents.size(); ++i) {
      const std::int64_t reach = (rows - 1) * streams[i].strides.back();
      (reach < 0 ? extents[i].begin : extents[i].end) += reach;
    }
    std::vector<ShufflePass> passes(all.size());
    passes.resize(Shuffler().plan(all, extents.data(), /*adds=*/false, passes.data()));
    passes.shrink_to_fit();
    return passes;
  }
};

// The first `outer` axes count the items. Returns nothing if the copies differ along those axes, or
// if an item is too long.
std::optional<ShuffleDesign> design_shuffle(std::span<const Copy> copies,
                                            const std::vector<WordCopy>& words, std::size_t outer) {
  const auto front = [&](const Shape& values) { return graph::part_of(values, 0, outer); };
  ShuffleDesign design{front(words[0].to.shape)};
  WordExtent written = extent_from(words[0].to, outer);
  for (const WordCopy& copy : words) {
    if (front(copy.to.shape) != design.shape ||
        front(copy.to.strides) != front(words[0].to.strides))
      return std::nullopt;
    written = hull_of(written, extent_from(copy.to, outer));
  }
  const std::int64_t width = written.end - written.begin;
  // Items that overlap each other would be written in the wrong order.
  const auto is_inside = [&](std::int64_t stride) { return std::abs(stride) < width; };
  if (width > kMostItemWords || std::ranges::any_of(front(words[0].to.strides), is_inside))
    return std::nullopt;

  std::vector<WordOrigin> origins(width);
  std::vector<WordExtent> extents;
  for (std::size_t i = 0; i < words.size(); ++i) {
    const WordCopy& copy = words[i];
    const ShuffleDesign::Stream own{copies[i].first.buffer, 0, front(copy.from.strides)};
    const auto same = std::ranges::find_if(design.streams, [&](const auto& stream) {
      return stream.buffer == own.buffer && stream.strides == own.strides;
    });
    const auto source = static_cast<int>(same - design.streams.begin());
    const WordExtent read = extent_from(copy.from, outer);
    if (same == design.streams.end()) {
      design.streams.push_back(own);
      extents.push_back(read);
    }
    extents[source] = hull_of(extents[source], read);
    for_each_word(copy, outer, copy.from.offset, copy.to.offset - written.begin,
                  [&](std::int64_t from, std::int64_t to) {
                    origins[to] = {source, from};
                  });
  }
  design.streams.push_back({copies[0].second.buffer, written.begin, front(words[0].to.strides)});
  design.merge_axes();

  const Shuffler shuffler;
  const std::int64_t lanes = shuffler.lanes(), rows = design.shape.back();
  design.for_row = design.passes_for(1, origins, extents);
  design.for_group = design.for_row;
  const std::int64_t group = lanes / std::gcd(width, lanes);
  if (design.streams.back().strides.back() == width && width < 4 * lanes && rows >= 8 * group) {
    std::vector<ShufflePass> passes = design.passes_for(group, origins, extents);
    if (shuffler.cycles(passes) < static_cast<double>(group) * shuffler.cycles(design.for_row)) {
      design.group = group;
      design.for_group = std::move(passes);
    }
  }
  design.rows_at_once = Shuffler::items_at_once(width * design.group) * design.group;
  const double starts = kCyclesToStartPass * static_cast<double>(design.for_group.size() + 2);
  design.cycles = static_cast<double>(element_count(design.shape)) *
                  (shuffler.cycles(design.for_group) / static_cast<double>(design.group) +
                   starts / static_cast<double>(std::min(rows, design.rows_at_once)));
  return design;
}

class ShuffleStep final : public Step {
 public:
  ShuffleStep(ShuffleDesign design, Sharing sharing)
      : design_(std::move(design)), sharing_(sharing) {}

  void run(const Frame& frame) const override {
    sharing_.run(element_count(design_.shape), 1, [&](runtime::Range share, int) {
      const std::int64_t rows = design_.shape.back();
      for (std::int64_t item = share.begin, count = 0; item < share.end; item += count) {
        count = std::min({design_.rows_at_once, rows - item % rows, share.end - item});
        const std::int64_t groups = count / design_.group;
        if (groups > 0) count = groups * design_.group;
        groups > 0 ? move(frame, design_.for_group, item, design_.group, groups)
                   : move(frame, design_.for_row, item, 1, count);
      }
    });
  }

 private:
  void move(const Frame& frame, std::span<const ShufflePass> passes, std::int64_t item,
            std::int64_t group, std::int64_t count) const {
    const Shape& shape = design_.shape;
    std::int64_t index[kMaxRank + 2];
    for (std::size_t axis = shape.size(); axis-- > 0; item /= shape[axis])
      index[axis] = item % shape[axis];
    const auto address = [&](const ShuffleDesign::Stream& stream) {
      const std::int64_t word =
          std::inner_product(stream.strides.begin(), stream.strides.end(), index, stream.start);
      return frame[{stream.buffer, word * kWordBytes}];
    };
    ShuffleSource sources[kMostShuffledCopies];
    for (std::size_t i = 0; i + 1 < design_.streams.size(); ++i)
      sources[i] = {address(design_.streams[i]), design_.streams[i].strides.back() * group};
    const ShuffleDesign::Stream& out = design_.streams.back();
    shuffler_.run(passes, sources, address(out), out.strides.back() * group, count);
  }

  Shuffler shuffler_;
  ShuffleDesign design_;
  Sharing sharing_;
};

bool may_shuffle(std::span<const Copy> copies) {
  const Place& first = copies[0].second;
  std::int64_t bytes = 0;
  for (const auto& [from, to] : copies) {
    if (to.buffer != first.buffer || from.buffer == to.buffer || to.dtype != first.dtype ||
        to.shape().size() != first.shape().size() || to.spec().bytes() == 0)
      return false;
    bytes += to.spec().bytes();
  }
  return copies.size() <= kMostShuffledCopies && size_of(first.dtype) >= kWordBytes &&
         first.shape().size() <= kMaxRank && bytes >= kLeastWordsToShuffle * kWordBytes;
}

}  // namespace

bool emit_shuffle(Builder& builder, std::span<const Copy> copies) {
  if (!may_shuffle(copies)) return false;
  const std::vector<WordCopy> words = in_words(copies);
  const std::int64_t short_run = Shuffler().lanes() * (copies.size() > 1 ? 4 : 1);
  double alone = 0;
  for (const WordCopy& copy : words) alone += cycles_alone(copy);
  if (std::ranges::none_of(words, [&](const WordCopy& copy) { return run_of(copy) < short_run; }))
    return false;

  // Separate copies would each pass through the destination's cache lines again, so they count
  // double.
  double least = copies.size() > 1 ? 2 * alone : alone;
  std::optional<ShuffleDesign> best;
  for (std::size_t outer = words[0].to.shape.size() - 1; outer > 0; --outer) {
    std::optional<ShuffleDesign> design = design_shuffle(copies, words, outer);
    if (!design || design->cycles >= least) continue;
    least = design->cycles;
    best = std::move(design);
  }
  if (!best) return false;

  std::string sources;
  for (const auto& [from, to] : copies) {
    builder.use(from);
    builder.use(to);
    builder.count_elements(element_count(to.shape()));
    sources += graph::message(" b", from.buffer);
  }
  const Sharing sharing(builder, 2 * best->cycles);
  const std::string text = graph::message("shuffle ", best->shape, sources, " -> b",
                                          copies[0].second.buffer, threads_note(sharing.threads));
  builder.emit(std::make_unique<ShuffleStep>(std::move(*best), sharing), text);
  return true;
}

}  // namespace steppe::cpu
