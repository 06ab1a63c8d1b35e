// Eight warps share a tile, four down and two across, and multiply fragments of 16 x 16 by 16 x 8.
// Steps are copied to shared memory two ahead of their use, in the order in which they are stored,
// and are turned round as their fragments are loaded.
#include <algorithm>

#include "gpu/kernels/product_tile.h"

namespace steppe::gpu {
namespace {

using graph::message;

// The elements in 16 bytes.
constexpr int kRun = 8;
constexpr int kFragment = 16;
constexpr int kDepthStep = 32;
constexpr int kStages = 3;
// The rows or columns that all threads copy at once.
constexpr int kSweep = kGroupThreads * kRun / kDepthStep;

// Along the last long one of the axes [first, end).
bool comes_in_runs(const Bounded& array, std::pair<std::size_t, std::size_t> axes) {
  const Place& place = array.place;
  auto [first, end] = axes;
  while (end > first && place.shape()[end - 1] == 1) --end;
  if (place.kind != Place::Kind::Memory || !is_half(place.dtype) || end == first ||
      place.strides()[end - 1] != 1) {
    return false;
  }
  std::int64_t multiples = place.shape()[end - 1] | array.shift;
  for (std::size_t axis = 0; axis < place.shape().size(); ++axis) {
    if (axis != end - 1 && place.shape()[axis] > 1) multiples |= place.strides()[axis];
  }
  const auto cuts_runs = [last = end - 1](const Bounded::Edge& edge) {
    return edge.steps[last] != 0;
  };
  return multiples % kRun == 0 && alignment_of(place) >= kRun * size_of(place.dtype) &&
         std::ranges::none_of(array.edges, cuts_runs);
}

class TensorProduct {
 public:
  TensorProduct(Source& source, const Product& product, const ProductTiling& tiling)
      : s_(source),
        p_(product),
        tile_(source, product, tiling),
        depth_(product.axes.k),
        lane_(s_.index("(I)THREAD % 32")),
        firsts_{s_.index("(I)THREAD / 64 * ", share(0)),
                s_.index("(I)THREAD / 32 % 2 * ", share(1))} {}

  void write() {
    std::array rings{ring_of(0), ring_of(1)};
    shared_ = s_.shared(DType::UInt16, std::int64_t{kStages} * (rings[0].size + rings[1].size));
    rings[0].shared = shared_;
    rings[1].shared = message(shared_, " + ", kStages * rings[0].size);
    Codes sums;
    for (int i = 0; i < share(0) * share(1) / 32; ++i) sums.push_back(message("sums[", i, "]"));
    s_.line("float sums[", sums.size(), "] = {};");
    const auto start_copies = [&](const Code& k, int ahead, const Code& stage) {
      for (const Ring& ring : rings)
        copy(ring, message(k, " + ", ahead, " * ", tile_.between_steps()), stage);
      s_.line("commit_copies();");
    };
    for (int i = 0; i < kStages - 1; ++i) start_copies(tile_.first_step(), i, message(i));
    const Code stage = s_.index(0), spare = s_.index(kStages - 1);
    const Code k = s_.open_loop(tile_.first_step(), s_.word(depth_), tile_.between_steps());
    s_.line("await_copies<", kStages - 2, ">();");
    s_.line("BARRIER;");
    start_copies(k, kStages - 1, spare);
    for (int depth = 0; depth < kDepthStep; depth += kFragment) multiply(rings, stage, depth);
    s_.line(spare, " = ", stage, ";");
    s_.line(stage, " = ", stage, " == ", kStages - 1, " ? 0 : ", stage, " + 1;");
    s_.close();
    s_.line("await_copies<0>();");

    // Of each 8 x 8 sums, a lane has two neighbours in one row.
    Codes rows, columns;
    for (int i = 0; i < share(0); i += kRun)
      rows.push_back(message(firsts_[0], " + ", lane_, " / 4 + ", i));
    for (int i = 0; i < share(1) / 4; ++i)
      columns.push_back(message(firsts_[1], " + ", lane_, " % 4 * 2 + ", i / 2 * kRun + i % 2));
    const std::size_t rank = p_.out.place.shape().size();
    if (p_.addend || !comes_in_runs(p_.out, {rank - p_.axes.n_axes, rank}))
      return tile_.store(rows, columns, sums);
    store_in_runs(rows, columns, sums);
  }

 private:
  // The stages of an operand. Their rows are a run longer than they need be, so that a fragment's
  // lie in different banks.
  struct Ring {
    int side;
    bool runs_in_depth;
    int lane_stride, depth_stride, size;
    Code shared;
    // The depth that this thread copies, where its first run goes, and where its runs come from.
    Code depth, target;
    std::vector<Position> starts;
    // The row of a fragment whose address this thread gives.
    Code source;
  };

  // A warp's rows or columns.
  int share(int side) const { return tile_.length(side) / (side == 0 ? 4 : 2); }

  Ring ring_of(int side) {
    const int length = tile_.length(side);
    const bool in_depth = p_.runs_in_depth(side);
    Ring ring = in_depth ? Ring{side, true, kDepthStep + kRun, 1, length * (kDepthStep + kRun)}
                         : Ring{side, false, 1, length + kRun, kDepthStep * (length + kRun)};
    const int runs = (in_depth ? kDepthStep : kSweep) / kRun;
    const Code along = s_.index("(I)THREAD % ", runs, " * ", kRun);
    const Code across = s_.index("(I)THREAD / ", runs);
    const Code& lane = in_depth ? across : along;
    ring.depth = in_depth ? along : across;
    ring.target =
        s_.index(lane, " * ", ring.lane_stride, " + ", ring.depth, " * ", ring.depth_stride);
    for (int i = 0; i < length; i += kSweep)
      ring.starts.push_back(tile_.start_of(side, message(lane, " + ", i), in_depth ? 1 : kRun));
    // A left fragment's quarters go down first, and a right one's go along the depth.
    const Code second = message("(", lane_, " & 8)"), lower = message("(", lane_, " / 16 * 8)");
    ring.source =
        s_.index("(", firsts_.at(side), " + ", side == 0 ? second : lower, ") * ", ring.lane_stride,
                 " + ", side == 0 ? lower : second, " * ", ring.depth_stride, " + ", lane_,
                 " % 8 * ", std::max(ring.lane_stride, ring.depth_stride));
    return ring;
  }

  // Beyond the depth or an edge it gives zeros.
  void copy(const Ring& ring, const Code& first, const Code& stage) {
    const Bounded& factor = p_.factors.at(ring.side);
    const Code k = s_.index(first, " + ", ring.depth);
    const Position deeper = tile_.at_depth(ring.side, k);
    for (int i = 0; i < ring.starts.size(); ++i) {
      const Position at = sum_of(s_, ring.starts[i], deeper);
      const Code is_inside =
          s_.let("int", k, " < ", s_.word(depth_), and_is_inside(s_, factor, at));
      s_.line("copy_ahead<16>(", ring.shared, " + (", stage, " * ", ring.size, " + ", ring.target,
              " + ", i * kSweep * ring.lane_stride, "), ", s_.pointer(factor.place), " + (",
              is_inside, " ? ", at[0], " : 0), ", is_inside, ");");
    }
  }

  // A fragment of 16 lanes by 16 depths is four words in each thread.
  void multiply(const std::array<Ring, 2>& rings, const Code& stage, int depth) {
    s_.open("");
    s_.line("u32 left[", share(0) / 4, "], right[", share(1) / 4, "];");
    for (const Ring& ring : rings) {
      for (int lane = 0; lane < share(ring.side); lane += kFragment) {
        s_.line(ring.runs_in_depth ? "load_quarters(" : "load_quarters_turned(",
                ring.side == 0 ? "left + " : "right + ", lane / 4, ", ", ring.shared, " + (", stage,
                " * ", ring.size, " + ", ring.source, " + ",
                lane * ring.lane_stride + depth * ring.depth_stride, "));");
      }
    }
    const int columns = share(1) / 4;
    for (int i = 0; i < share(0) / kFragment; ++i) {
      for (int j = 0; j < columns; j += 2) {
        s_.line(p_.dtype() == DType::Float16 ? "multiply_block_f16" : "multiply_block_bf16",
                "(sums + ", 2 * i * columns + j, ", sums + ", (2 * i + 1) * columns + j,
                ", left + ", 4 * i, ", right + ", j, ");");
      }
    }
    s_.close();
  }

  // The tile passes through the stages' memory, so that a warp writes whole lines.
  void store_in_runs(const Codes& rows, const Codes& columns, const Codes& sums) {
    const int pitch = tile_.length(1) + kRun, runs = tile_.length(1) / kRun;
    s_.line("BARRIER;");
    for (std::size_t i = 0; i < sums.size(); i += 2) {
      s_.line("*(u32*)(", shared_, " + ((", rows[i / columns.size()], ") * ", pitch, " + ",
              columns[i % columns.size()], ")) = two_rounded_",
              p_.dtype() == DType::Float16 ? "f16(" : "bf16(", sums[i], ", ", sums[i + 1], ");");
    }
    s_.line("BARRIER;");
    const Code column = s_.index("(I)THREAD % ", runs, " * ", kRun);
    Codes own;
    for (int row = 0; row < tile_.length(0); row += kGroupThreads / runs)
      own.push_back(s_.index("(I)THREAD / ", runs, " + ", row));
    tile_.for_each_inside(p_.out, false, own, {column}, [&](std::size_t i, const Code& offset) {
      s_.line("*(uint4*)(", s_.pointer(p_.out.place, /*writes=*/true), " + ", offset,
              ") = *(uint4*)(", shared_, " + (", own[i], " * ", pitch, " + ", column, "));");
    });
  }

  Source& s_;
  const Product& p_;
  ProductTile tile_;
  std::int64_t depth_;
  Code lane_, shared_;
  // The warp's first row and column.
  std::array<Code, 2> firsts_;
};

}  // namespace

bool suits_tensor_cores(const Product& product) {
  const auto suits = [&](int side) {
    return comes_in_runs(product.factors.at(side), product.runs_in_depth(side)
                                                       ? product.depth_axes(side)
                                                       : product.lane_axes(side));
  };
  return product.axes.flops() > 0 && suits(0) && suits(1);
}

ProductTiling tensor_tiling(const Product& product) {
  const auto length_for = [](std::int64_t count) { return count > kSweep ? 2 * kSweep : kSweep; };
  return {length_for(product.axes.m), length_for(product.axes.n), kDepthStep};
}

void write_tensor_product(Source& source, const Product& product, const ProductTiling& tiling) {
  TensorProduct(source, product, tiling).write();
}

}  // namespace steppe::gpu
