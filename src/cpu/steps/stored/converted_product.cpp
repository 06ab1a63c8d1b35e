// The step of a product whose many rows repay converting each block of weights to packed panels.
#include <algorithm>
#include <map>

#include "compile/tiling.h"
#include "cpu/jit/panel_kernel.h"
#include "cpu/loops.h"
#include "cpu/steps/matrix_place.h"
#include "cpu/steps/stored/stored_products.h"
#include "cpu/steps/stored/stored_rows.h"
#include "graph/message.h"

namespace steppe::cpu {
namespace {

using runtime::Range;

// In runs of a fixed length, which are vectorised at any level of optimisation.
void fill(std::int32_t* to, std::int64_t count, std::int32_t value) {
  constexpr std::int64_t kRun = 16;
  for (; count >= kRun; count -= kRun, to += kRun) std::fill_n(to, kRun, value);
  std::fill_n(to, count, value);
}

class ConvertedStep final : public Step {
 public:
  ConvertedStep(Builder& builder, const StoredProduct& p, StoredRows rows)
      : a_(std::move(rows)),
        b_(builder, p.b),
        tiles_(a_.integers() != nullptr ? a_.integers()->tiles : kernels().float32),
        depth_per_lane_(a_.integers() != nullptr ? a_.integers()->depth_per_lane : 1),
        rows_(rows_of(p.a)),
        depth_(columns_of(p.a)),
        columns_(columns_of(p.out)),
        out_(builder.use(p.out)),
        out_stride_(strides_of(p.out).row) {
    a_.use(builder);
    divide(builder);
    std::int64_t largest = 0, scratch = 0;
    for (int i = 0; i < grid_.columns * grid_.depth; ++i) {
      const std::int64_t lanes = lanes_of(depth_at(i % grid_.depth));
      const std::int64_t width = columns_at(i / grid_.depth).size();
      const auto [found, is_new] = blocks_.try_emplace({lanes, width});
      if (!is_new) continue;
      const MatrixProduct& block = found->second = product_of_block(lanes, width);
      largest =
          std::max(largest, lanes * (block.panels.back().first_column + block.panels.back().width));
      scratch = std::max(scratch, block.scratch_bytes());
    }
    panel_bytes_ = largest * tiles_.lane_bytes;
    builder.need_scratch(panel_bytes_ + scratch);
  }

  std::string note() const { return " converted in blocks" + threads_note(threads_); }

  void run(const Frame& frame) const override {
    a_.prepare(frame, b_.codes());
    runtime::for_tiles(threads_, grid_.rows * grid_.columns, [&](int tile, int seat) {
      run_tile(frame, runtime::share_of(rows_, tile / grid_.columns, grid_.rows),
               tile % grid_.columns, frame.scratch(seat));
    });
  }

 private:
  std::int64_t panel_width() const { return std::int64_t{tiles_.panel_vectors} * tiles_.lanes; }
  std::int64_t lanes_of(Range depth) const {
    return (depth.size() + depth_per_lane_ - 1) / depth_per_lane_;
  }
  Range depth_at(int block) const {
    return runtime::share_of(depth_, block, grid_.depth, Patch::kDepthGrain);
  }
  Range columns_at(int block) const {
    return runtime::share_of(columns_, block, grid_.columns, panel_width());
  }

  // Threads share the columns if they can, so that each weight is converted once.
  void divide(Builder& builder) {
    const auto blocks_of = [](std::int64_t length, std::int64_t most) {
      return (length + most - 1) / most;
    };
    // A block takes 256 KB, and has at least a cache line of any codes in each of its lines. With
    // more lines, the prefetched ones would evict each other.
    const std::int64_t block_lanes = depth_per_lane_ == 1 ? 512 : 128;
    const std::int64_t block_panels = 65536 / block_lanes / panel_width();
    constexpr std::int64_t kLeastRows = 32;
    threads_ = builder.parts_for(2 * static_cast<double>(rows_ * depth_ * columns_) /
                                 (system::rates().flops * static_cast<double>(depth_per_lane_)));
    const std::int64_t panels = blocks_of(columns_, panel_width());
    const std::int64_t rounds = blocks_of(panels, threads_ * block_panels);
    grid_.columns = static_cast<int>(std::min(panels, rounds * threads_));
    grid_.depth = static_cast<int>(blocks_of(depth_, block_lanes * depth_per_lane_));
    if (panels % threads_ != 0 && panels < std::int64_t{4} * threads_) {
      grid_.rows = static_cast<int>(std::clamp<std::int64_t>(rows_ / kLeastRows, 1, threads_));
      if (grid_.rows == threads_) grid_.columns = static_cast<int>(blocks_of(panels, block_panels));
    }
    threads_ = std::min(threads_, grid_.rows * grid_.columns);
  }

  MatrixProduct product_of_block(std::int64_t lanes, std::int64_t columns) const {
    MatrixProduct product;
    product.kernels = &tiles_;
    product.rows = rows_;
    product.depth = lanes;
    product.a = {a_.stride(), 1};
    product.addend = product.out = {out_stride_, 1};
    product.b_is_packed = true;
    for (std::int64_t first = 0; first < columns; first += panel_width()) {
      Panel panel = cut_panels(tiles_, std::min(panel_width(), columns - first), 1)[0];
      panel.first_column = first;
      if (a_.integers() != nullptr)
        panel.generated =
            depth_per_lane_ == 4 ? jit::panel_kernel_for_bytes(panel.columns) : nullptr;
      product.panels.push_back(panel);
    }
    return product;
  }

  void run_tile(const Frame& frame, Range rows, int column_block, std::byte* scratch) const {
    const StoredMatrix matrix = b_.in(frame);
    const Range columns = columns_at(column_block);
    std::byte* const out = frame[out_] + columns.begin * tiles_.lane_bytes;
    for (std::int64_t row = rows.begin; a_.integers() != nullptr && row < rows.end; ++row) {
      fill(reinterpret_cast<std::int32_t*>(out) + row * out_stride_, columns.size(),
           a_.starts(frame)[row]);
    }
    for (int i = 0; i < grid_.depth; ++i) {
      const Range depth = depth_at(i);
      a_.kernels().pack[b_.kernel()](matrix, b_.patch(depth, columns), scratch);
      // The next block is prefetched during this one.
      const int next_columns = column_block + (i + 1) / grid_.depth;
      const MemoryRows next =
          memory_of(matrix, b_.patch(depth_at((i + 1) % grid_.depth),
                                     columns_at(std::min(next_columns, grid_.columns - 1))));
      Lookahead ahead{&next, &next + 1};
      const MatrixProduct& block = blocks_.at({lanes_of(depth), columns.size()});
      block.run({a_.lanes(frame) + depth.begin / depth_per_lane_ * tiles_.lane_bytes, scratch,
                 i > 0 || a_.integers() != nullptr ? out : nullptr, out, &ahead},
                rows, {0, std::ssize(block.panels)}, block.depth, scratch + panel_bytes_);
    }
  }

  MemoryRows memory_of(const StoredMatrix& matrix, const Patch& patch) const {
    const std::int64_t together = matrix.codes == Codes::NibblesAcross ? 2 : 1;
    const auto bytes = [&](std::int64_t positions) {
      return static_cast<std::int64_t>(static_cast<double>(positions * together) *
                                       b_.bytes_a_weight());
    };
    return {matrix.data + patch.first_line / together * matrix.stride + bytes(patch.first),
            std::max<std::int64_t>(bytes(patch.end - patch.first), 1),
            (patch.end_line - patch.first_line + together - 1) / together, matrix.stride};
  }

  StoredRows a_;
  StoredWeights b_;
  const ProductKernels& tiles_;
  std::int64_t depth_per_lane_, rows_, depth_, columns_;
  Operand out_;
  std::int64_t out_stride_, panel_bytes_ = 0;
  // A tile has some rows and one block of columns, and goes through all blocks of the depth.
  compile::Grid grid_;
  int threads_ = 1;
  // By their depth in lanes, and their columns.
  std::map<std::pair<std::int64_t, std::int64_t>, MatrixProduct> blocks_;
};

}  // namespace

void emit_converted_product(Builder& builder, StoredProduct product, const std::string& text) {
  product.b.arrange(builder);
  StoredRows rows(builder, product.a);
  auto step = std::make_unique<ConvertedStep>(builder, product, std::move(rows));
  const std::string note = step->note();
  builder.count_product(2 * element_count(product.out.shape()) * columns_of(product.a),
                        product.a.dtype);
  builder.emit(std::move(step), text + note);
}

}  // namespace steppe::cpu
