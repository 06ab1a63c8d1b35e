// The step of a product with few rows, which takes as long as reading its weights.
#include <algorithm>

#include "compile/tiling.h"
#include "cpu/loops.h"
#include "cpu/steps/matrix_place.h"
#include "cpu/steps/packed_copy.h"
#include "cpu/steps/stored/stored_products.h"
#include "cpu/steps/stored/stored_rows.h"
#include "graph/message.h"
#include "graph/traverse.h"

namespace steppe::cpu {
namespace {

using runtime::Range;

constexpr std::int64_t kLaneBytes = 4;
// Threads share columns in whole cache lines of any codes.
constexpr std::int64_t kColumnGrain = 128;

class StreamedStep final : public Step {
 public:
  StreamedStep(Builder& builder, const StoredProduct& p, StoredRows rows)
      : a_(std::move(rows)),
        b_(builder, p.b),
        batch_(graph::part_of(p.out.shape(), 0, p.out.shape().size() - 2)),
        rows_(rows_of(p.a)),
        depth_(columns_of(p.a)),
        columns_(columns_of(p.out)),
        b_strides_(p.b.codes.strides()),
        out_{builder.use(p.out), p.out.strides()} {
    a_.use(builder);
    if (p.addend) addend_ = {builder.use(*p.addend), p.addend->strides()};
    divide(builder);
    if (grid_.depth > 1) {
      shares_ = builder.use(builder.allocate({p.out.dtype, {grid_.depth - 1, rows_, columns_}}));
      add_ = elementwise_loop(graph::Op::Add, p.out.dtype);
      adding_threads_ =
          builder.parts_for(static_cast<double>(grid_.depth * rows_ * columns_ * kLaneBytes) /
                            system::rates().far_bytes());
    }
    if (!b_.lines_are_columns()) {
      const std::int64_t widest = columns_ / grid_.columns + 2 * kColumnGrain;
      builder.need_scratch(std::min(FewRows::kScratchBytes, rows_ * widest * kLaneBytes));
    }
  }

  std::string note() const {
    return std::string(" streamed") + (grid_.depth > 1 ? " by depth" : "") + threads_note(threads_);
  }

  void run(const Frame& frame) const override {
    a_.prepare(frame, b_.codes());
    runtime::for_tiles(threads_, grid_.size(),
                       [&](int tile, int seat) { run_tile(frame, tile, frame.scratch(seat)); });
    if (grid_.depth > 1) add_shares(frame);
  }

 private:
  struct Batched {
    Operand start;
    Shape strides;
  };

  // Each thread gets long runs of memory: whole items, or whole lines where those are short.
  void divide(Builder& builder) {
    constexpr double kLongRun = 16384;
    const system::Rates& rates = system::rates();
    const std::int64_t count = element_count(batch_);
    const double flops = rates.flops * (a_.integers() ? a_.integers()->depth_per_lane : 1);
    const double cycles = static_cast<double>(count * depth_ * columns_) *
                          std::max(2 * static_cast<double>(rows_ + 1) / flops,
                                   b_.bytes_a_weight() / rates.far_bytes());
    threads_ = builder.parts_for(cycles);
    const int pieces = compile::tiles_a_thread(cycles, threads_);
    const auto up_to = [](std::int64_t most, int wanted) {
      return static_cast<int>(std::clamp<std::int64_t>(most, 1, wanted));
    };
    grid_.batch = up_to(count, threads_ * pieces);
    const int parts = grid_.batch >= threads_ ? 1 : threads_ / grid_.batch;
    if (b_.lines_are_columns()) {
      grid_.columns = up_to(columns_ / kLineGrain, parts > 1 ? parts * pieces : 1);
    } else {
      const auto long_runs =
          static_cast<std::int64_t>(static_cast<double>(columns_) * b_.bytes_a_weight() / kLongRun);
      // A share of the depth must read far more than the sums that it passes on.
      const std::int64_t least_depth = std::max(Patch::kDepthGrain, 16 * rows_);
      const int most = up_to(count > 1 ? 1 : depth_ / least_depth, parts);
      for (int shares = 2;
           shares <= most && parts / grid_.depth > std::max<std::int64_t>(long_runs, 1); ++shares) {
        if (parts % shares == 0) grid_.depth = shares;
      }
      const int wanted = parts / grid_.depth;
      grid_.columns = up_to(columns_ / kColumnGrain,
                            wanted * up_to(long_runs / wanted, parts > 1 ? pieces : 1));
    }
    threads_ = std::min(threads_, grid_.size());
  }

  std::int64_t offset_of(const Shape& strides, std::int64_t item) const {
    std::int64_t offset = 0;
    for (std::size_t axis = batch_.size(); item != 0; item /= batch_[axis]) {
      --axis;
      offset += item % batch_[axis] * strides[axis];
    }
    return offset;
  }

  void run_tile(const Frame& frame, int tile, std::byte* scratch) const {
    const Range columns = runtime::share_of(columns_, tile % grid_.columns, grid_.columns,
                                            b_.lines_are_columns() ? kLineGrain : kColumnGrain);
    const int share = tile / grid_.columns % grid_.depth;
    const Range depth = runtime::share_of(depth_, share, grid_.depth, Patch::kDepthGrain);
    const Range items =
        runtime::share_of(element_count(batch_), tile / grid_.columns / grid_.depth, grid_.batch);
    for (std::int64_t item = items.begin; item < items.end; ++item) {
      FewRows p{.rows = rows_,
                .a = a_.lanes(frame) + offset_of(a_.strides(), item) * kLaneBytes,
                .a_stride = a_.stride(),
                .out = frame[out_.start] + offset_of(out_.strides, item) * kLaneBytes,
                .out_stride = out_.strides.end()[-2],
                .scratch = scratch};
      if (share > 0) {
        p.out = share_at(frame, share);
        p.out_stride = columns_;
      } else if (a_.integers() != nullptr) {
        p.addend = a_.starts(frame);
        p.addend_stride = 1;
      } else if (addend_.start.buffer >= 0) {
        p.addend = frame[addend_.start] + offset_of(addend_.strides, item) * kLaneBytes;
        p.addend_stride = addend_.strides.end()[-2];
      }
      a_.kernels().multiply[b_.kernel()](b_.in(frame, offset_of(b_strides_, item)),
                                         b_.patch(depth, columns), p);
    }
  }

  std::byte* share_at(const Frame& frame, int share) const {
    return frame[shares_] + (share - 1) * rows_ * columns_ * kLaneBytes;
  }

  void add_shares(const Frame& frame) const {
    runtime::parallel(adding_threads_, [&](int part) {
      const Range columns = runtime::share_of(columns_, part, adding_threads_, kLineGrain);
      std::byte* const out = frame[out_.start] + columns.begin * kLaneBytes;
      const std::int64_t stride = out_.strides.end()[-2];
      for (int share = 1; share < grid_.depth && columns.size() > 0; ++share) {
        const std::byte* const terms = share_at(frame, share) + columns.begin * kLaneBytes;
        add_({rows_, columns.size(), out, stride, {{out, stride}, {terms, columns_}}});
      }
    });
  }

  // A cache line of results.
  static constexpr std::int64_t kLineGrain = 16;

  StoredRows a_;
  StoredWeights b_;
  Shape batch_;
  std::int64_t rows_, depth_, columns_;
  Shape b_strides_;
  Batched out_, addend_;
  compile::Grid grid_;
  int threads_ = 1, adding_threads_ = 1;
  // Each part of the depth but the first gives its share of the result here.
  Operand shares_;
  graph::TileLoop add_ = nullptr;
};

}  // namespace

bool is_worth_streaming(Builder& builder, const Place& a, const Place& b) {
  constexpr std::int64_t kMostRows = 8;
  const std::int64_t rows = rows_of(a), depth = rows_of(b), columns = columns_of(b);
  const std::int64_t lanes = kernels().float32.lanes;
  const Strides strides = strides_of(b);
  if (b.dtype == DType::Float64 || b.kind != Place::Kind::Memory || rows == 0 || rows > kMostRows ||
      depth > kMostStreamedDepth || columns == 1 || element_count(b.shape()) == 0 ||
      (strides.row != 1 && strides.column != 1) ||
      (strides.column == 1 ? columns : depth) < 2 * lanes)
    return false;
  const bool is_large = depth * columns * size_of(b.dtype) >= system::machine().cache_bytes / 4;
  if (is_large && rows == 1) return true;
  // Weights that stay in the cache do better in tiles, which a loop packs them for just once.
  if (element_count(b.shape()) == depth * columns &&
      loop_to_pack_for(builder, b, /*could_stream=*/is_large) > 0)
    return false;
  return is_large || strides.column != 1 || is_half(b.dtype) || rows == 1;
}

void emit_streamed_product(Builder& builder, StoredProduct product, const std::string& text) {
  product.b.arrange(builder);
  StoredRows rows(builder, product.a);
  auto step = std::make_unique<StreamedStep>(builder, product, std::move(rows));
  const std::string note = step->note();
  builder.count_product(2 * element_count(product.out.shape()) * columns_of(product.a),
                        product.a.dtype);
  builder.emit(std::move(step), text + note);
}

}  // namespace steppe::cpu
