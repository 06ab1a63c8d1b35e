#include "cpu/steps/product_step.h"

#include <algorithm>

#include "compile/tiling.h"
#include "cpu/loops.h"
#include "cpu/steps/packed_copy.h"
#include "graph/message.h"
#include "graph/traverse.h"
#include "system/machine.h"

namespace steppe::cpu {
namespace {

using graph::message;
using runtime::Range;

// See compile::kDepthToCollect. Row blocks collect less, as they need the cache for their values.
constexpr std::int64_t kDepthToCollectInBlocks = 16;
constexpr std::int64_t kDepthGrain = 8;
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
    const int steady_loop =
        repays_a_copy ? loop_to_pack_for(builder, b, /*could_stream=*/false) : 0;
    divide(builder, columns_of(b), steady_loop > 0 || collecting_.steps > 1);
    if (collecting_.steps > 1) {
      collect(builder, a, b);
    } else if (steady_loop > 0) {
      if (!lies_as_packed()) b = packed_copy(builder, b, product_.panels, steady_loop, {});
      product_.b_is_packed = true;
    } else if (grid_.depth > 1) {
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
           (product_.a_runs ? " in runs" : "") + (grid_.depth > 1 ? " by depth" : "") +
           (grid_.rows * grid_.columns > 1 ? message(" as ", grid_.rows, "x", grid_.columns) : "") +
           (tiles_.size() > 1 ? message(" in ", grid_.size() * tiles_.size(), " tiles") : "") +
           threads_note(grid_.size());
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
    if (grid_.size() == 1) {
      return run_tile(frame, {{0, count_}, {0, product_.rows}, {0, std::ssize(product_.panels)}},
                      depth, 0, frame.slot(kLookaheadSlot).lookahead);
    }
    runtime::for_tiles(grid_.size(), grid_.size() * tiles_.size(), [&](int tile, int seat) {
      run_tile(frame, tile_at(tile), depth, seat, nullptr);
    });
    if (shares_) add_shares(frame);
  }

 private:
  struct Tile {
    Range items, rows, panels;
    // Which of the grid's parts of the depth.
    int share = 0;
  };
  // Split-K: each part of the depth but the first writes its partial result to a buffer of its own.
  struct Shares {
    MatrixProduct product;
    Operand start;
    std::int64_t columns, bytes_each;
    graph::TileLoop add;
    int threads;
  };
  struct Batched {
    Operand start;
    Shape strides;
    std::int64_t element_bytes = 0;
  };

  // Whether b is a single panel whose rows are whole vectors and follow each other.
  bool lies_as_packed() const {
    const ProductKernels& kernels = *product_.kernels;
    const auto& panels = product_.panels;
    return panels.size() == 1 && panels[0].columns == panels[0].width && product_.b.column == 1 &&
           product_.b.row == panels[0].width && kernels.element_bytes == kernels.lane_bytes;
  }

  void plan_collecting(Builder& builder) {
    const Builder::Scope& loop = builder.scope(builder.depth());
    if (loop.length == 0) return;
    const std::int64_t wanted =
        loop.kind == ScopeKind::Scan ? compile::kDepthToCollect : kDepthToCollectInBlocks;
    collecting_ = {loop.counter, std::clamp<std::int64_t>(
                                     wanted / product_.in_lanes(product_.depth), 1, loop.length)};
  }

  void divide(Builder& builder, std::int64_t columns, bool packs_ahead) {
    const bool can_share_depth = count_ == 1 && !packs_ahead && !product_.a_runs;
    const compile::ProductShape shape{.count = count_,
                                      .rows = product_.rows,
                                      .depth = product_.depth * collecting_.steps,
                                      .columns = columns,
                                      .lanes = product_.kernels->lanes,
                                      .panel_vectors = product_.kernels->panel_vectors,
                                      .packs_ahead = packs_ahead,
                                      .a_lies_by_depth = can_share_depth && product_.a.row == 1,
                                      .b_lies_by_depth = can_share_depth && product_.b.column == 1};
    const compile::ProductTiling tiling =
        compile::tile_product(shape, builder.parts_for(shape.cycles()));
    grid_ = tiling.threads;
    tiles_ = tiling.tiles;
    product_.panels = cut_panels(*product_.kernels, columns, grid_.columns);
    if (grid_.size() > 1) bound_scratch();
  }

  void bound_scratch() {
    MatrixProduct::Extent& largest = product_.largest = {0, 0, 0};
    for (int number = 0; number < grid_.size() * tiles_.size(); ++number) {
      const Tile tile = tile_at(number);
      if (tile.panels.size() == 0) continue;
      const Panel &first = product_.panels[tile.panels.begin],
                  &last = product_.panels[tile.panels.end - 1];
      largest.rows = std::max(largest.rows, tile.rows.size());
      largest.width = std::max(largest.width, last.first_column + last.width - first.first_column);
    }
    largest.depth = grid_.depth > 1 ? product_.depth / grid_.depth + 2 * kDepthGrain
                                    : MatrixProduct::kUnbounded;
  }

  // A thread's own tiles have consecutive numbers, and together make its cell.
  Tile tile_at(int number) const {
    int cell = number / tiles_.size();
    const int piece = number % tiles_.size();
    const auto along = [&](std::int64_t length, int cells, int pieces) {
      const int index = cell % cells;
      cell /= cells;
      return runtime::share_of(length, index * pieces + piece % pieces, cells * pieces);
    };
    const Range panels = along(std::ssize(product_.panels), grid_.columns, tiles_.columns);
    const Range rows = along(product_.rows, grid_.rows, tiles_.rows);
    const Range items = along(count_, grid_.batch, tiles_.batch);
    return {items, rows, panels, cell};
  }

  void run_tile(const Frame& frame, const Tile& tile, std::int64_t depth, int seat,
                Lookahead* lookahead) const {
    const Range some = runtime::share_of(depth, tile.share, grid_.depth, kDepthGrain);
    const std::int64_t first = some.begin * product_.kernels->element_bytes;
    for (std::int64_t item = tile.items.begin; item < tile.items.end; ++item) {
      const bool is_share = tile.share > 0;
      (is_share ? shares_->product : product_)
          .run({address(frame, 0, item) + first * product_.a.column,
                address(frame, 1, item) + first * product_.b.row,
                is_share ? nullptr : address(frame, 2, item),
                is_share ? share_at(frame, tile.share) : address(frame, 3, item), lookahead},
               tile.rows, tile.panels, some.size(), frame.scratch(seat));
    }
  }

  void plan_shares(Builder& builder, const Place& out) {
    const int others = grid_.depth - 1;
    const Place room = builder.allocate({out.dtype, {others, product_.rows, columns_of(out)}});
    const int threads =
        builder.parts_for(static_cast<double>(room.spec().bytes()) / system::rates().far_bytes());
    shares_ = std::make_unique<Shares>(
        Shares{product_, builder.use(room), columns_of(out), room.spec().bytes() / others,
               elementwise_loop(graph::Op::Add, out.dtype),
               static_cast<int>(std::min<std::int64_t>(threads, product_.rows))});
    shares_->product.out = {columns_of(out), 1};
  }

  std::byte* share_at(const Frame& frame, int share) const {
    return frame[shares_->start] + (share - 1) * shares_->bytes_each;
  }

  void add_shares(const Frame& frame) const {
    runtime::parallel(shares_->threads, [&](int part) {
      const Range rows = runtime::share_of(product_.rows, part, shares_->threads);
      const std::int64_t first = rows.begin * product_.kernels->lane_bytes;
      std::byte* const out = address(frame, 3, 0) + first * product_.out.row;
      for (int share = 1; share < grid_.depth; ++share) {
        const std::byte* const terms = share_at(frame, share) + first * shares_->columns;
        shares_->add({rows.size(),
                      shares_->columns,
                      out,
                      product_.out.row,
                      {{out, product_.out.row}, {terms, shares_->columns}}});
      }
    });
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
  // The threads' cells, and the tiles of each.
  compile::Grid grid_, tiles_;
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
