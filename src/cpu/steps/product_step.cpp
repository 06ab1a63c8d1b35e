#include "cpu/steps/product_step.h"

#include <algorithm>

#include "cpu/loops.h"
#include "cpu/steps/packed_copy.h"
#include "graph/message.h"
#include "graph/traverse.h"

namespace steppe::cpu {
namespace {

using graph::message;
using runtime::Range;

constexpr double kFlopsPerCycle = 32;
// A product that adds to a loop's sum reads and writes all of that sum. With less depth than this,
// its operands are collected over several steps and multiplied together.
constexpr std::int64_t kDepthToCollect = 96;
// The same for blocks of rows, which need the cache for their own values.
constexpr std::int64_t kDepthToCollectInBlocks = 16;
// With this many times the result's shorter side for each further thread, the depth is worth
// sharing.
constexpr std::int64_t kDepthToShare = 8;
constexpr std::int64_t kDepthGrain = 8;
// A thread with this many rows hardly notices packing the right operand.
constexpr std::int64_t kRowsToRepayPacking = 48;
// With this many rows, packing costs so little that a lasting copy is not worth its memory.
constexpr std::int64_t kRowsToPackAnew = 384;
// A shorter row of results is better kept in registers.
constexpr std::int64_t kVectorsToStream = 8;

class ProductStep final : public Step {
 public:
  ProductStep(Builder& builder, ProductPlaces& given)
      : batch_(graph::part_of(given.out.shape(), 0, given.out.shape().size() - 2)),
        count_(element_count(batch_)) {
    auto& [a, b, addend, out, accumulates, a_runs] = given;
    product_ = {product_kernels(b.dtype),
                rows_of(a),
                columns_of(a),
                {},
                strides_of(a),
                strides_of(b),
                addend ? strides_of(*addend) : Strides{},
                strides_of(out)};
    product_.a_runs = a_runs;
    const FoldKernels* folds = a_runs ? nullptr : fold_kernels(a.dtype);
    if (folds != nullptr && columns_of(b) == 1 && product_.depth >= folds->lanes &&
        product_.a.column == 1 && product_.b.row == 1 && product_.out.row == 1 &&
        (!addend || product_.addend.row == 1)) {
      product_.multiply_column = folds->multiply_column;
    } else if (accumulates && count_ == 1 && !a_runs) {
      plan_collecting(builder);
    }
    if (folds != nullptr && product_.rows == 1 && product_.depth > 0 && product_.b.column == 1 &&
        columns_of(b) >= kVectorsToStream * folds->lanes) {
      product_.multiply_row = folds->multiply_row;
    }
    const bool repays_a_copy =
        count_ == 1 && product_.rows < kRowsToPackAnew && product_.multiply_column == nullptr;
    const int steady_loop = repays_a_copy ? builder.loop_inside(b.varies_at).value_or(0) : 0;
    divide(builder, columns_of(b), steady_loop > 0 || collecting_.steps > 1);
    if (collecting_.steps > 1) {
      collect(builder, a, b);
    } else if (steady_loop > 0) {
      b = packed_copy(builder, b, product_.panels, steady_loop, {});
      product_.b_is_packed = true;
    } else if (shared_axis_ == Axis::Depth) {
      plan_shares(builder, out);
    }
    builder.need_scratch(product_.scratch_bytes());
    const Place* places[] = {&a, &b, addend ? &*addend : nullptr, &out};
    for (int i = 0; i < 4; ++i) {
      if (places[i] == nullptr) continue;
      const Place& place = *places[i];
      operands_[i] = {collecting_.steps > 1
                          ? builder.use(place, place.spec().bytes() / collecting_.steps)
                          : builder.use(place),
                      place.layout.strides, size_of(place.dtype)};
    }
  }

  std::string note() const {
    return (collecting_.steps > 1 ? message(" every ", collecting_.steps, " steps") : "") +
           (product_.a_runs ? " in runs" : "") + (shared_axis_ == Axis::Depth ? " by depth" : "") +
           threads_note(parts_);
  }

  void run(const Frame& frame) const override {
    std::int64_t depth = product_.depth;
    if (collecting_.steps > 1) {
      const std::int64_t step = frame.slot(collecting_.counter).count;
      const std::int64_t collected = step % collecting_.steps + 1;
      const bool is_last = step + 1 == frame.slot(collecting_.counter + 1).count;
      if (collected < collecting_.steps && !is_last) return;
      depth = depth / collecting_.steps * collected;
    }
    if (shared_axis_ == Axis::Depth) return run_by_depth(frame);
    Lookahead* const lookahead = parts_ == 1 ? frame.slot(kLookaheadSlot).lookahead : nullptr;
    runtime::parallel(parts_, [&](int part) {
      const auto share = [&](Axis axis, std::int64_t count) {
        return axis == shared_axis_ ? runtime::share_of(count, part, parts_) : Range{0, count};
      };
      const Range items = share(Axis::Batch, count_);
      for (std::int64_t item = items.begin; item < items.end; ++item) {
        product_.run({address(frame, 0, item), address(frame, 1, item), address(frame, 2, item),
                      address(frame, 3, item), lookahead},
                     share(Axis::Rows, product_.rows),
                     share(Axis::Panels, static_cast<std::int64_t>(product_.panels.size())), depth,
                     frame.scratch(part));
      }
    });
  }

 private:
  enum class Axis : std::uint8_t { Batch, Rows, Panels, Depth };
  // Every thread but the first gives its share of the result to a buffer of its own.
  struct Shares {
    MatrixProduct product;
    Operand start;
    std::int64_t columns, bytes_each;
    graph::TileLoop add;
  };
  struct Batched {
    Operand start;
    Shape strides;
    std::int64_t element_bytes = 0;
  };

  void plan_collecting(Builder& builder) {
    const Builder::Scope& loop = builder.scope(builder.depth());
    if (loop.length == 0) return;
    const std::int64_t wanted =
        loop.kind == ScopeKind::Scan ? kDepthToCollect : kDepthToCollectInBlocks;
    collecting_ = {loop.counter, std::clamp<std::int64_t>(
                                     wanted / product_.in_lanes(product_.depth), 1, loop.length)};
  }

  // Threads share out the largest of the three matrices. They do so along its outer axis if they
  // can, as other kernels do, so that each part of a weight stays in one core's cache from the
  // forward pass to the optimizer and on to the next step.
  void divide(const Builder& builder, std::int64_t columns, bool packs_ahead) {
    const std::int64_t vectors = (columns + product_.kernels->lanes - 1) / product_.kernels->lanes;
    const double flops =
        2.0 * static_cast<double>(count_ * product_.rows * product_.depth * collecting_.steps) *
        static_cast<double>(vectors * product_.kernels->lanes);
    parts_ = builder.parts_for(flops / kFlopsPerCycle);
    const auto shares_evenly = [&](std::int64_t count) {
      return count % parts_ == 0 || count >= 8 * parts_;
    };
    const std::int64_t rows = product_.rows;
    const bool lies_by_depth = columns > rows ? product_.b.column == 1 : product_.a.row == 1;
    const bool is_deep =
        product_.depth >= std::max(kDepthToShare * (parts_ - 1) * std::min(rows, columns),
                                   kDepthGrain * kDepthToShare * parts_ / 2);
    if (shares_evenly(count_)) {
      shared_axis_ = Axis::Batch;
    } else if (count_ == 1 && !packs_ahead && lies_by_depth && is_deep && !product_.a_runs) {
      shared_axis_ = Axis::Depth;
    } else if (!packs_ahead && rows > 2 * product_.depth && rows >= kRowsToRepayPacking * parts_) {
      shared_axis_ = Axis::Rows;
    } else if (rows < parts_ * 4 || (columns >= rows && shares_evenly(vectors))) {
      shared_axis_ = Axis::Panels;
    }
    product_.panels =
        cut_panels(*product_.kernels, columns, shared_axis_ == Axis::Panels ? parts_ : 1);
  }

  void plan_shares(Builder& builder, const Place& out) {
    const Place room = builder.allocate({out.dtype, {parts_ - 1, product_.rows, columns_of(out)}});
    shares_ = std::make_unique<Shares>(Shares{product_, builder.use(room), columns_of(out),
                                              room.spec().bytes() / (parts_ - 1),
                                              elementwise_loop(graph::Op::Add, out.dtype)});
    shares_->product.out = {columns_of(out), 1};
  }

  void run_by_depth(const Frame& frame) const {
    const auto share_of = [&](int part) {
      return frame[shares_->start] + (part - 1) * shares_->bytes_each;
    };
    std::byte* const out = address(frame, 3, 0);
    runtime::parallel(parts_, [&](int part) {
      const Range some = runtime::share_of(product_.depth, part, parts_, kDepthGrain);
      const std::int64_t first = some.begin * product_.kernels->element_bytes;
      (part == 0 ? product_ : shares_->product)
          .run({address(frame, 0, 0) + first * product_.a.column,
                address(frame, 1, 0) + first * product_.b.row,
                part == 0 ? address(frame, 2, 0) : nullptr, part == 0 ? out : share_of(part)},
               {0, product_.rows}, {0, std::ssize(product_.panels)}, some.size(),
               frame.scratch(part));
    });
    for (int part = 1; part < parts_; ++part) {
      shares_->add({product_.rows,
                    shares_->columns,
                    out,
                    product_.out.row,
                    {{out, product_.out.row}, {share_of(part), shares_->columns}}});
    }
  }

  void collect(Builder& builder, Place& a, Place& b) {
    // An odd number of vectors a row spreads a column over all cache sets.
    const std::int64_t lanes = product_.kernels->lanes;
    const Panel whole{0, product_.rows, ((product_.rows + lanes - 1) / lanes | 1) * lanes};
    a = packed_copy(builder, transposed(a), {whole}, builder.depth(), collecting_);
    b = packed_copy(builder, b, product_.panels, builder.depth(), collecting_);
    product_.a = {1, whole.width};
    product_.a_is_packed = product_.b_is_packed = true;
    product_.depth =
        product_.in_lanes(product_.depth) * product_.kernels->depth_per_lane * collecting_.steps;
  }

  std::byte* address(const Frame& frame, int operand, std::int64_t item) const {
    const Batched& batched = operands_[operand];
    if (batched.start.buffer < 0) return nullptr;
    std::int64_t offset = 0;
    for (std::size_t axis = batch_.size(); item != 0; item /= batch_[axis]) {
      --axis;
      offset += item % batch_[axis] * batched.strides[axis];
    }
    return frame[batched.start] + offset * batched.element_bytes;
  }

  Shape batch_;
  std::int64_t count_;
  MatrixProduct product_;
  Collecting collecting_;
  std::unique_ptr<Shares> shares_;
  Axis shared_axis_ = Axis::Rows;
  int parts_ = 1;
  // a, b, the addend and the result.
  Batched operands_[4];
};

}  // namespace

void emit_product_step(Builder& builder, ProductPlaces places, const std::string& text) {
  const std::int64_t flops = 2 * element_count(places.out.shape()) * columns_of(places.a);
  const DType dtype = places.b.dtype;
  auto step = std::make_unique<ProductStep>(builder, places);
  const std::string note = step->note();
  builder.count_product(flops, dtype);
  builder.emit(std::move(step), text + note);
}

}  // namespace steppe::cpu
