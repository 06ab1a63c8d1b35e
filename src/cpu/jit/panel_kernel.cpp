#include "cpu/jit/panel_kernel.h"

#include <algorithm>
#include <map>
#include <memory>

#include "graph/state_lock.h"

namespace steppe::cpu::jit {
namespace {

const PanelKernel* kernel_for(const PanelShape& shape) {
  if (shape.vector_bytes == 0) return nullptr;
  const graph::StateLock lock;
  static auto* const known = new std::map<PanelShape, std::unique_ptr<const PanelKernel>>;
  std::unique_ptr<const PanelKernel>& kernel = (*known)[shape];
  if (kernel == nullptr || !kernel->is_ready()) kernel = std::make_unique<PanelKernel>(shape);
  return kernel->is_ready() ? kernel.get() : nullptr;
}

}  // namespace

// A vector a request, every 24 cycles, is about what one core can fetch from memory.
PanelKernel::PanelKernel(const PanelShape& shape)
    : lane_bytes_(shape.lane_bytes), asked_at_once_(shape.vector_bytes), code_(write_tiles(shape)) {
  const int read_per_request =
      kStepsInARound * shape.vectors() * shape.vector_bytes / shape.requests_in_a_round();
  // Tiles differ by at most one row, since a very short one runs below the peak.
  for (int rows = 1; rows <= kMostRows; ++rows) {
    const int tiles = (rows - 1) / shape.tallest_tile() + 1;
    tiles_[rows].height = rows / tiles;
    tiles_[rows].tiles = tiles - rows % tiles;
    tiles_[rows].taller_tiles = rows % tiles;
    tiles_[rows].b_asked_at_once = std::min(kTileLineBytes, (read_per_request - 1) / tiles + 1);
  }
  if (shape.holds == LaneHolds::Float &&
      shape.columns * shape.lane_bytes % shape.vector_bytes == 0) {
    PanelShape packing = shape;
    packing.packs_b = true;
    packing_code_.emplace(write_tiles(packing));
  }
}

void PanelKernel::multiply(const PanelProduct& p, const PanelRun& run) const {
  call(code_, p, run, nullptr);
}

void PanelKernel::pack_and_multiply(PanelProduct p, void* packed) const {
  const std::int64_t rows = p.rows;
  const std::int64_t first = tiles_[rows].height + (tiles_[rows].taller_tiles > 0 ? 1 : 0);
  p.rows = first;
  call(*packing_code_, p, {}, packed);
  if (first == rows) return;

  const auto bytes = [&](std::int64_t stride) { return first * stride * lane_bytes_; };
  p.rows = rows - first;
  p.a = static_cast<const std::byte*>(p.a) + bytes(p.a_row_stride);
  p.b = packed;
  p.b_stride = p.columns;
  if (p.addend != nullptr)
    p.addend = static_cast<const std::byte*>(p.addend) + bytes(p.addend_stride);
  p.out = static_cast<std::byte*>(p.out) + bytes(p.out_stride);
  multiply(p, {});
}

void PanelKernel::call(const Code& code, const PanelProduct& p, const PanelRun& run,
                       void* packed) const {
  static constexpr std::int64_t kOneRun[] = {0};
  const std::int64_t* const starts = p.run_starts != nullptr ? p.run_starts : kOneRun;
  const Tiles& tiles = tiles_[p.rows];
  const std::int64_t rounds = p.depth / kStepsInARound;
  Lookahead nothing;
  TileLoops loops{.panels = run.panels,
                  .height = tiles.height,
                  .tiles = tiles.tiles,
                  .taller_tiles = tiles.taller_tiles,
                  .steps = p.depth % kStepsInARound,
                  .rounds = rounds,
                  .rounds_but_one = std::max<std::int64_t>(rounds - 1, 0),
                  .run_starts = starts,
                  .run_starts_end = starts + p.runs,
                  .a = p.a,
                  .a_row_stride = p.a_row_stride * lane_bytes_,
                  .a_depth_stride = p.a_depth_stride * lane_bytes_,
                  .b = p.b,
                  .b_stride = p.b_stride * lane_bytes_,
                  .b_panel_stride = run.b_stride * lane_bytes_,
                  .addend = p.addend,
                  .addend_stride = p.addend_stride * lane_bytes_,
                  .out = p.out,
                  .out_stride = p.out_stride * lane_bytes_,
                  .next_b = run.next_b != nullptr ? run.next_b : p.b,
                  .b_asked_at_once = run.next_b != nullptr ? tiles.b_asked_at_once : 0,
                  .packed_b = packed,
                  .lookahead = p.lookahead != nullptr ? p.lookahead : &nothing,
                  .asked_at_once = asked_at_once_};
  code.call(&loops);
}

const PanelKernel* panel_kernel(const ProductKernels& kernels, std::int64_t columns) {
  const LaneHolds holds = kernels.depth_per_lane == 2 ? LaneHolds::Pair : LaneHolds::Float;
  return kernel_for({vector_bytes(), kernels.lane_bytes, holds, static_cast<int>(columns)});
}

const PanelKernel* panel_kernel_for_bytes(std::int64_t columns) {
  return kernel_for({vector_bytes(), 4, LaneHolds::Bytes, static_cast<int>(columns)});
}

}  // namespace steppe::cpu::jit
