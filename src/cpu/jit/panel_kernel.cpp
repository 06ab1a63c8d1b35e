#include "cpu/jit/panel_kernel.h"

#include <algorithm>
#include <map>
#include <memory>

#include "cpu/jit/avx2_tiles.h"
#include "graph/state_lock.h"

namespace steppe::cpu::jit {

PanelKernel::PanelKernel(int lane_bytes, std::int64_t columns)
    : lane_bytes_(lane_bytes), code_(avx2_tiles(lane_bytes, static_cast<int>(columns))) {
  const int vectors = static_cast<int>((lane_bytes * columns - 1) / kTileVectorBytes + 1);
  const int read_in_a_round = kStepsInARound * vectors * kTileVectorBytes;
  // Tiles differ by at most one row, since a very short one runs below the peak.
  for (int rows = 1; rows <= kMostRows; ++rows) {
    const int tiles = (rows - 1) / tallest_tile(vectors) + 1;
    tiles_[rows].height = rows / tiles;
    tiles_[rows].tiles = tiles - rows % tiles;
    tiles_[rows].taller_tiles = rows % tiles;
    tiles_[rows].b_asked_in_a_round = std::min(kTileLineBytes, (read_in_a_round - 1) / tiles + 1);
  }
}

void PanelKernel::multiply(const PanelProduct& p, const PanelRun& run) const {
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
                  .b_asked_in_a_round = run.next_b != nullptr ? tiles.b_asked_in_a_round : 0,
                  .lookahead = p.lookahead != nullptr ? p.lookahead : &nothing,
                  // A line every other round is about what one core can fetch from memory.
                  .asked_in_a_round = kTileLineBytes / 2};
  code_.call(&loops);
}

const PanelKernel* panel_kernel(int lane_bytes, std::int64_t columns) {
  if (!is_available()) return nullptr;
  const graph::StateLock lock;
  static auto* const known =
      new std::map<std::pair<int, std::int64_t>, std::unique_ptr<const PanelKernel>>;
  std::unique_ptr<const PanelKernel>& kernel = (*known)[{lane_bytes, columns}];
  if (kernel == nullptr || !kernel->is_ready())
    kernel = std::make_unique<PanelKernel>(lane_bytes, columns);
  return kernel->is_ready() ? kernel.get() : nullptr;
}

}  // namespace steppe::cpu::jit
