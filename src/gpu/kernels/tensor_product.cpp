// A tiled product on tensor cores. Eight warps share a tile, four down and two across, and multiply
// fragments of 16 rows by 8 columns. Each step of the depth is copied to shared memory two steps
// before its use, in the layout that it has in global memory. Fragments are transposed as they are
// loaded, if necessary.
#include <algorithm>

#include "gpu/kernels/product_tile.h"

namespace steppe::gpu {
namespace {

using graph::message;

constexpr int kFragment = 16;
constexpr int kStages = 3;
// A run is the elements in 16 bytes. A fragment is two runs deep.
constexpr int kRunsInAStep = 4;
// The rows or columns that the group's threads copy in one round.
constexpr int kLanesAtOnce = kGroupThreads / kRunsInAStep;

int run_of(DType dtype) { return is_half(dtype) ? 8 : 4; }

// Whether the elements come in aligned runs along the last of `axes` that is longer than 1.
bool comes_in_runs(const Bounded& array, std::pair<std::size_t, std::size_t> axes) {
  const Place& place = array.place;
  auto [first, end] = axes;
  while (end > first && place.shape()[end - 1] == 1) --end;
  if (place.kind != Place::Kind::Memory || end == first || place.strides()[end - 1] != 1) {
    return false;
  }
  std::int64_t multiples = place.shape()[end - 1] | array.shift;
  for (std::size_t axis = 0; axis < place.shape().size(); ++axis) {
    if (axis != end - 1 && place.shape()[axis] > 1) multiples |= place.strides()[axis];
  }
  const auto cuts_runs = [last = end - 1](const Bounded::Edge& edge) {
    return edge.steps[last] != 0;
  };
  return multiples % run_of(place.dtype) == 0 && alignment_of(place) >= 16 &&
         std::ranges::none_of(array.edges, cuts_runs);
}

class TensorProduct {
 public:
  TensorProduct(Source& source, const Product& product, const ProductTiling& tiling)
      : s_(source),
        p_(product),
        tile_(source, product, tiling),
        depth_(product.axes.k),
        run_(run_of(product.dtype())),
        step_(tiling.step),
        lane_(s_.index("(I)THREAD % 32")),
        firsts_{s_.index("(I)THREAD / 64 * ", share(0)),
                s_.index("(I)THREAD / 32 % 2 * ", share(1))} {}

  void write() {
    std::array rings{ring_of(0), ring_of(1)};
    shared_ = s_.shared(is_half(p_.dtype()) ? DType::UInt16 : DType::Float32,
                        std::int64_t{kStages} * (rings[0].size + rings[1].size));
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
    for (int depth = 0; depth < step_; depth += 2 * run_) multiply(rings, stage, depth);
    s_.line(spare, " = ", stage, ";");
    s_.line(stage, " = ", stage, " == ", kStages - 1, " ? 0 : ", stage, " + 1;");
    s_.close();
    s_.line("await_copies<0>();");

    // In each block of 8 x 8 sums, a lane holds two adjacent sums of one row.
    Codes rows, columns;
    for (int i = 0; i < share(0); i += 8)
      rows.push_back(message(firsts_[0], " + ", lane_, " / 4 + ", i));
    for (int i = 0; i < share(1) / 4; ++i)
      columns.push_back(message(firsts_[1], " + ", lane_, " % 4 * 2 + ", i / 2 * 8 + i % 2));
    const std::size_t rank = p_.out.place.shape().size();
    if (p_.addend || !is_half(p_.out.place.dtype) ||
        !comes_in_runs(p_.out, {rank - p_.axes.n_axes, rank}))
      return tile_.store(rows, columns, sums);
    store_in_runs(rows, columns, sums);
  }

 private:
  // The ring of kStages buffers in shared memory for one operand. Rows are padded to avoid bank
  // conflicts when a fragment is loaded.
  struct Ring {
    int side;
    bool runs_in_depth;
    int lane_stride, depth_stride, size;
    Code shared;
    // For this thread's copies: their position in the depth, the target of the first run, and the
    // sources of all runs.
    Code depth, target;
    std::vector<Position> starts;
    // The offset at which this thread reads the warp's first fragment.
    Code source;
  };

  const char* format() const {
    return p_.dtype() == DType::Float16 ? "f16" : p_.dtype() == DType::BFloat16 ? "bf16" : "tf32";
  }

  // How many of the tile's rows or columns one warp takes.
  int share(int side) const { return tile_.length(side) / (side == 0 ? 4 : 2); }

  Ring ring_of(int side) {
    const int length = tile_.length(side);
    const bool in_depth = p_.runs_in_depth(side);
    Ring ring = in_depth ? Ring{side, true, step_ + run_, 1, length * (step_ + run_)}
                         : Ring{side, false, 1, length + 8, step_ * (length + 8)};
    const int runs = (in_depth ? step_ : kLanesAtOnce) / run_;
    const Code along = s_.index("(I)THREAD % ", runs, " * ", run_);
    const Code across = s_.index("(I)THREAD / ", runs);
    const Code& lane = in_depth ? across : along;
    ring.depth = in_depth ? along : across;
    ring.target =
        s_.index(lane, " * ", ring.lane_stride, " + ", ring.depth, " * ", ring.depth_stride);
    for (int i = 0; i < length; i += kLanesAtOnce)
      ring.starts.push_back(tile_.start_of(side, message(lane, " + ", i), in_depth ? 1 : run_));
    if (!is_half(p_.dtype())) {
      ring.source = s_.index("(", firsts_.at(side), " + ", lane_, " / 4) * ", ring.lane_stride,
                             " + ", lane_, " % 4 * ", ring.depth_stride);
      return ring;
    }
    const Code second = message("(", lane_, " & 8)"), lower = message("(", lane_, " / 16 * 8)");
    ring.source =
        s_.index("(", firsts_.at(side), " + ", side == 0 ? second : lower, ") * ", ring.lane_stride,
                 " + ", side == 0 ? lower : second, " * ", ring.depth_stride, " + ", lane_,
                 " % 8 * ", std::max(ring.lane_stride, ring.depth_stride));
    return ring;
  }

  // Starts to copy one step into a stage. Beyond the depth or an edge it writes zeros.
  void copy(const Ring& ring, const Code& first, const Code& stage) {
    const Bounded& factor = p_.factors.at(ring.side);
    const Code k = s_.index(first, " + ", ring.depth);
    const Position deeper = tile_.at_depth(ring.side, k);
    for (int i = 0; i < ring.starts.size(); ++i) {
      const Position at = sum_of(s_, ring.starts[i], deeper);
      const Code is_inside =
          s_.let("int", k, " < ", s_.word(depth_), and_is_inside(s_, factor, at));
      s_.line("copy_ahead<16>(", ring.shared, " + (", stage, " * ", ring.size, " + ", ring.target,
              " + ", i * kLanesAtOnce * ring.lane_stride, "), ", s_.pointer(factor.place), " + (",
              is_inside, " ? ", at[0], " : 0), ", is_inside, ");");
    }
  }

  // A fragment of 16 rows or columns is four words in each thread, one from each quarter. The
  // quarters of a left fragment go down the rows first, and those of a right fragment along the
  // depth first.
  void load_fragment(const Ring& ring, const Code& stage, int lane, int depth) {
    const char* const to = ring.side == 0 ? "left" : "right";
    const auto from = [&](int down, int along) {
      return message(
          ring.shared, " + (", stage, " * ", ring.size, " + ", ring.source, " + ",
          (lane + 8 * down) * ring.lane_stride + (depth + run_ * along) * ring.depth_stride, ")");
    };
    if (is_half(p_.dtype())) {
      return s_.line(ring.runs_in_depth ? "load_quarters(" : "load_quarters_turned(", to, " + ",
                     lane / 4, ", ", from(0, 0), ");");
    }
    for (int i = 0; i < 4; ++i) {
      s_.line(to, "[", lane / 4 + i, "] = bits_of_tf32(*(",
              ring.side == 0 ? from(i % 2, i / 2) : from(i / 2, i % 2), "));");
    }
  }

  void multiply(const std::array<Ring, 2>& rings, const Code& stage, int depth) {
    s_.open("");
    s_.line("u32 left[", share(0) / 4, "], right[", share(1) / 4, "];");
    for (const Ring& ring : rings) {
      for (int lane = 0; lane < share(ring.side); lane += kFragment)
        load_fragment(ring, stage, lane, depth);
    }
    const int columns = share(1) / 4;
    for (int i = 0; i < share(0) / kFragment; ++i) {
      for (int j = 0; j < columns; j += 2) {
        s_.line("multiply_block_", format(), "(sums + ", 2 * i * columns + j, ", sums + ",
                (2 * i + 1) * columns + j, ", left + ", 4 * i, ", right + ", j, ");");
      }
    }
    s_.close();
  }

  // Stores the tile by way of shared memory, so that a warp's writes coalesce.
  void store_in_runs(const Codes& rows, const Codes& columns, const Codes& sums) {
    const int pitch = tile_.length(1) + run_, runs = tile_.length(1) / run_;
    s_.line("BARRIER;");
    for (std::size_t i = 0; i < sums.size(); i += 2) {
      s_.line("*(u32*)(", shared_, " + ((", rows[i / columns.size()], ") * ", pitch, " + ",
              columns[i % columns.size()], ")) = two_rounded_", format(), "(", sums[i], ", ",
              sums[i + 1], ");");
    }
    s_.line("BARRIER;");
    const Code column = s_.index("(I)THREAD % ", runs, " * ", run_);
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
  int run_, step_;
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
  const auto length_for = [](std::int64_t count) {
    return count > kLanesAtOnce ? 2 * kLanesAtOnce : kLanesAtOnce;
  };
  return {length_for(product.axes.m), length_for(product.axes.n),
          kRunsInAStep * run_of(product.dtype())};
}

void write_tensor_product(Source& source, const Product& product, const ProductTiling& tiling) {
  TensorProduct(source, product, tiling).write();
}

}  // namespace steppe::gpu
