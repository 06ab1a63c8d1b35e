// A tiled product by multiply-adds. A group's threads form a square, and each computes every
// kSide-th row and column of the tile. While they multiply one step of the depth out of shared
// memory, the next step is being loaded into their registers.
#include <algorithm>

#include "gpu/kernels/product_tile.h"
#include "gpu/kernels/running_fold.h"

namespace steppe::gpu {
namespace {

using graph::message;

constexpr int kSide = 16;
static_assert(kSide * kSide == kGroupThreads);
// This many of a thread's elements are adjacent in shared memory, so that one load takes them.
constexpr int kVector = 4;

class PlainProduct {
 public:
  PlainProduct(Source& source, const Product& product, const ProductTiling& tiling)
      : s_(source),
        p_(product),
        tile_(source, product, tiling),
        depth_(product.axes.k),
        tiling_(tiling),
        sum_(product.sum_dtype()),
        own_{s_.index("(I)THREAD / ", kSide), s_.index("(I)THREAD % ", kSide)} {}

  void write() {
    Codes sums, totals;
    for (int i = 0; i < share(0) * share(1); ++i) sums.push_back(s_.let(type_of(sum_), 0));
    // A long sum is moved into a compensated total every kMostAdditions terms.
    if (sum_ == DType::Float32 && depth_ / p_.parts > 4 * kMostAdditions) {
      for (std::size_t i = 0; i < sums.size(); ++i) totals.push_back(s_.let("float", 0));
    }
    if (depth_ > 0) add_products(sums, totals);
    for (std::size_t i = 0; i < totals.size(); ++i) s_.line(sums[i], " += ", totals[i], ";");
    tile_.store(lanes(0, own_[0]), lanes(1, own_[1]), sums);
  }

 private:
  // One step of one operand on its way through shared memory. A thread fetches `share(side)` rows
  // or columns, at every kSide-th position of the depth.
  struct Stage {
    int side;
    Code shared, depth, lane;
    std::vector<Position> starts;
    Codes fetched;
  };

  void add_products(const Codes& sums, const Codes& totals) {
    const std::array stages{stage_of(0), stage_of(1)};
    for (const Stage& stage : stages) fetch(stage, tile_.first_step());
    const Code taken = s_.index(0);
    const Code k = s_.open_loop(tile_.first_step(), s_.word(depth_), tile_.between_steps());
    for (const Stage& stage : stages) put(stage);
    s_.line("BARRIER;");
    for (const Stage& stage : stages) fetch(stage, message(k, " + ", tile_.between_steps()));
    multiply(stages, sums);
    s_.line("BARRIER;");
    s_.open("if (++", taken, " % ", kMostAdditions / tiling_.step, " == 0)");
    for (std::size_t i = 0; i < totals.size(); ++i) add_keeping_error(s_, totals[i], sums[i]);
    s_.close();
    s_.close();
  }

  int share(int side) const { return tile_.length(side) / kSide; }

  Codes lanes(int side, const Code& first) const {
    Codes all;
    for (int i = 0; i < share(side); ++i) all.push_back(message(first, " + ", i * kSide));
    return all;
  }

  // Rows in shared memory are padded by one vector, to avoid bank conflicts along a column.
  int pitch(int side) const { return tile_.length(side) + std::min(share(side), kVector); }

  Code element(const Stage& stage, const Code& depth, const Code& lane, int i) const {
    const int vector = std::min(share(stage.side), kVector);
    return message(stage.shared, "[(", depth, ") * ", pitch(stage.side), " + ", lane, " * ", vector,
                   " + ", i / vector * vector * kSide + i % vector, "]");
  }

  // Assigns the threads so that their loads coalesce.
  Stage stage_of(int side) {
    const int fast = p_.runs_in_depth(side) ? 1 : 0;
    Stage stage{side, s_.shared(sum_, std::int64_t{tiling_.step} * pitch(side)), own_.at(fast),
                own_.at(1 - fast)};
    for (const Code& lane : lanes(side, stage.lane))
      stage.starts.push_back(tile_.start_of(side, lane));
    for (int i = 0; i < share(side) * tiling_.step / kSide; ++i)
      stage.fetched.push_back(s_.let(type_of(sum_), 0));
    return stage;
  }

  void fetch(const Stage& stage, const Code& first) {
    const Bounded& factor = p_.factors.at(stage.side);
    auto fetched = stage.fetched.begin();
    for (int depth = 0; depth < tiling_.step; depth += kSide) {
      const Code k = s_.index(first, " + ", stage.depth, " + ", depth);
      const Position deeper = tile_.at_depth(stage.side, k);
      for (const Position& start : stage.starts) {
        const Position at = sum_of(s_, start, deeper);
        s_.line(*fetched++, " = ", k, " < ", s_.word(depth_), and_is_inside(s_, factor, at), " ? (",
                type_of(sum_), ")", s_.load(factor.place, at[0]), " : 0;");
      }
    }
  }

  void put(const Stage& stage) {
    const int count = share(stage.side);
    for (int i = 0; i < stage.fetched.size(); ++i) {
      s_.line(element(stage, message(stage.depth, " + ", i / count * kSide), stage.lane, i % count),
              " = ", stage.fetched[i], ";");
    }
  }

  void multiply(const std::array<Stage, 2>& stages, const Codes& sums) {
    s_.line("#pragma unroll 8");
    const Code k = s_.open_loop("0", message(tiling_.step));
    std::array<Codes, 2> factors;
    for (const int side : {0, 1}) {
      for (int i = 0; i < share(side); ++i)
        factors.at(side).push_back(
            s_.let(type_of(sum_), element(stages.at(side), k, own_.at(side), i)));
    }
    for (std::size_t i = 0; i < sums.size(); ++i) {
      const Code &a = factors[0][i / share(1)], &b = factors[1][i % share(1)];
      s_.line(sums[i], is_float(sum_) ? message(" = fma(", a, ", ", b, ", ", sums[i], ");")
                                      : message(" += ", a, " * ", b, ";"));
    }
    s_.close();
  }

  Source& s_;
  const Product& p_;
  ProductTile tile_;
  std::int64_t depth_;
  ProductTiling tiling_;
  DType sum_;
  // The thread's first row and column.
  std::array<Code, 2> own_;
};

}  // namespace

// A larger tile loads less for each multiply-add, but wastes more at the edges, and may leave
// multiprocessors idle unless the depth can be split. The costs are estimates, and were not timed.
ProductTiling plain_tiling(const Product& product, const Traits& traits) {
  const graph::DotAxes& axes = product.axes;
  constexpr double kLoadCost = 24, kDepthOfAPart = 512;
  const int longest = size_of(product.dtype()) == 8 ? 64 : 128;
  const double parts = std::max(1.0, static_cast<double>(axes.k) / kDepthOfAPart);
  ProductTiling best;
  double least = 0;
  for (int rows = 2 * kSide; rows <= longest; rows *= 2) {
    for (int columns = 2 * kSide; columns <= longest; columns *= 2) {
      const std::int64_t tiles = axes.batch * ceil_div(axes.m, rows) * ceil_div(axes.n, columns);
      const double cost =
          std::max(static_cast<double>(tiles) * parts, 1.0 * traits.multiprocessors) *
          (rows * columns + kLoadCost * (rows + columns));
      // The largest tile has no registers left for the totals of a long sum.
      const bool fits = rows + columns < 2 * longest || axes.k <= 4 * kMostAdditions;
      if (best.rows != 0 && (cost >= least || !fits)) continue;
      least = cost;
      // A small tile would wait for memory unless it takes a longer step.
      const bool is_small = rows + columns <= longest && axes.k > 2 * kSide;
      best = {rows, columns, is_small ? 2 * kSide : kSide};
    }
  }
  return best;
}

void write_plain_product(Source& source, const Product& product, const ProductTiling& tiling) {
  PlainProduct(source, product, tiling).write();
}

}  // namespace steppe::gpu
