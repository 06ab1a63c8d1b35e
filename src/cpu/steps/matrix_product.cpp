#include "cpu/steps/matrix_product.h"

#include <algorithm>
#include <cstdlib>
#include <cstring>

#include "cpu/steps/product_lookahead.h"
#include "cpu/steps/spill.h"

namespace steppe::cpu {
namespace {

constexpr std::int64_t kRowBlock = 48;
constexpr std::int64_t kColumnBlockBytes = 1024;
// Rows that are further apart than this crowd a few cache sets, so they are worth copying.
constexpr std::int64_t kNearBytes = 512;
// Too few rows to repay packing b.
constexpr std::int64_t kFewRows = 8;

std::int64_t even_block(std::int64_t count, std::int64_t most) {
  if (count <= most) return count;
  const std::int64_t blocks = (count + most - 1) / most;
  return (count + blocks - 1) / blocks;
}

}  // namespace

std::vector<Panel> cut_panels(const ProductKernels& kernels, std::int64_t columns, int groups) {
  const std::int64_t vectors = (columns + kernels.lanes - 1) / kernels.lanes;
  const std::int64_t per_round = std::int64_t{kernels.panel_vectors} * groups;
  const std::int64_t count = std::min(vectors, (vectors + per_round - 1) / per_round * groups);
  std::vector<Panel> panels;
  for (std::int64_t i = 0; i < count; ++i) {
    const runtime::Range range = runtime::share_of(vectors, i, count);
    const std::int64_t first = range.begin * kernels.lanes;
    const std::int64_t width = range.size() * kernels.lanes;
    panels.push_back({first, std::min(width, columns - first), width});
  }
  return panels;
}

// With little depth there is room for more columns, and a is then read or packed less often.
std::int64_t MatrixProduct::column_block_bytes() const {
  return kColumnBlockBytes * (2 * in_lanes(depth) <= kDepthBlock ? 2 : 1);
}

std::int64_t MatrixProduct::bytes_to_pack_b() const {
  return b_is_packed ? 0 : std::min(in_lanes(depth), kDepthBlock) * column_block_bytes();
}

std::int64_t MatrixProduct::bytes_to_pack() const {
  const std::int64_t lanes_deep = std::min(in_lanes(depth), kDepthBlock);
  return bytes_to_pack_b() + (lanes_deep + 2 * kernels->lanes) * kRowBlock * kernels->lane_bytes;
}

std::int64_t MatrixProduct::scratch_bytes() const {
  if (depth_of_a_piece() == depth || panels.empty()) return bytes_to_pack();
  const std::int64_t columns = panels.back().first_column + panels.back().columns;
  return bytes_to_pack() + rows * columns * static_cast<std::int64_t>(sizeof(double));
}

// A very deep float32 product is taken in pieces, each of which is spilled.
std::int64_t MatrixProduct::depth_of_a_piece() const {
  if (depth <= kMostAdditions || kernels->lane_bytes != sizeof(float)) return depth;
  const std::int64_t run = a_runs ? a_runs->depth.length : 1;
  const std::int64_t per_addition = multiply_column != nullptr ? kernels->lanes
                                    : streams_a_row()          ? 1
                                                               : kDepthBlock / run * run;
  return depth > kMostAdditions * per_addition ? kAdditionsPerSpill * per_addition : depth;
}

// A block never spans two runs.
std::int64_t MatrixProduct::rows_in_block(std::int64_t row, std::int64_t end) const {
  if (!a_runs) return std::min(kRowBlock, end - row);
  const std::int64_t length = a_runs->rows.length;
  return even_block(std::min(end - row, length - row % length), kRowBlock);
}

// Points the kernel at a block of a, which is copied if it cannot be read well where it is.
void MatrixProduct::supply_a(const std::byte* a_start, std::int64_t row, std::int64_t k,
                             std::int64_t some_depth, bool is_reused, std::byte* copy,
                             PanelProduct& p) const {
  const auto use = [&](const void* start, std::int64_t row_stride, std::int64_t depth_stride) {
    p.a = start;
    p.a_row_stride = row_stride;
    p.a_depth_stride = depth_stride;
  };
  if (a_runs) {
    const Runs &lines = a_runs->rows, &runs = a_runs->depth;
    const std::int64_t start = lines.starts[row / lines.length] + row % lines.length * lines.stride;
    p.depth = runs.length;
    p.runs = some_depth / runs.length;
    p.run_starts = &runs.starts[k / runs.length];
    return use(a_start + start * kernels->lane_bytes, lines.stride, runs.stride);
  }
  if (a_is_packed)
    return use(a_start + (row * a.row + in_lanes(k) * a.column) * kernels->lane_bytes, a.row,
               a.column);
  const std::byte* const block = a_start + (row * a.row + k * a.column) * kernels->element_bytes;
  if (kernels->depth_per_lane == 2) {
    if (a.column == 1 && a.row % 2 == 0 && some_depth % 2 == 0) return use(block, a.row / 2, 1);
  } else if (kernels->element_bytes == kernels->lane_bytes) {
    const bool is_far = std::abs(a.column) * kernels->element_bytes > kFarBytes;
    if (!is_far || !is_reused) return use(block, a.row, a.column);
  } else if (a.column == 1) {
    const std::int64_t stride = ((some_depth / kernels->lanes + 1) | 1) * kernels->lanes;
    kernels->pack({block, p.rows, some_depth, a.row, 1}, copy, stride);
    return use(copy, stride, 1);
  }
  kernels->pack({block, some_depth, p.rows, a.column, a.row}, copy, kRowBlock);
  use(copy, 1, kRowBlock);
}

void MatrixProduct::run(const Addresses& at, runtime::Range some_rows, runtime::Range some_panels,
                        std::int64_t used_depth, std::byte* scratch) const {
  if (some_rows.size() == 0 || some_panels.size() == 0) return;
  if (used_depth > kMostAdditions && used_depth > depth_of_a_piece())
    return run_in_pieces(at, some_rows, some_panels, used_depth, scratch);
  run_piece(at, some_rows, some_panels, {0, used_depth}, scratch);
}

void MatrixProduct::run_in_pieces(const Addresses& at, runtime::Range some_rows,
                                  runtime::Range some_panels, std::int64_t used_depth,
                                  std::byte* scratch) const {
  const std::int64_t piece = depth_of_a_piece();
  const std::int64_t first = panels[some_panels.begin].first_column;
  const Panel& last = panels[some_panels.end - 1];
  const std::int64_t columns = last.first_column + last.columns - first;
  std::byte* const totals = scratch + bytes_to_pack();
  const auto for_each_row = [&](auto move) {
    for (std::int64_t i = 0; i < some_rows.size(); ++i) {
      move(at.out + ((some_rows.begin + i) * out.row + first) * kernels->lane_bytes,
           totals + i * columns * sizeof(double), columns);
    }
  };
  std::memset(totals, 0, some_rows.size() * columns * sizeof(double));
  Addresses rest = at;
  for (std::int64_t k = 0; k < used_depth; k += piece, rest.addend = nullptr) {
    run_piece(rest, some_rows, some_panels, {k, std::min(k + piece, used_depth)}, scratch);
    for_each_row(spill);
  }
  for_each_row(unspill);
}

void MatrixProduct::run_piece(const Addresses& at, runtime::Range some_rows,
                              runtime::Range some_panels, runtime::Range piece,
                              std::byte* scratch) const {
  const std::int64_t size = kernels->lane_bytes;
  if (multiply_column != nullptr) {
    const std::int64_t first = some_rows.begin * size;
    return multiply_column({.rows = some_rows.size(),
                            .depth = piece.size(),
                            .a = at.a + first * a.row + piece.begin * size,
                            .a_row_stride = a.row,
                            .b = at.b + piece.begin * size,
                            .addend = at.addend != nullptr ? at.addend + first : nullptr,
                            .out = at.out + first});
  }
  if (streams_a_row()) {
    const Panel& last = panels[some_panels.end - 1];
    const std::int64_t first = panels[some_panels.begin].first_column;
    return multiply_row({.depth = piece.size(),
                         .columns = last.first_column + last.columns - first,
                         .a = at.a + piece.begin * a.column * size,
                         .a_depth_stride = a.column,
                         .b = at.b + (piece.begin * b.row + first) * size,
                         .b_stride = b.row,
                         .addend = at.addend != nullptr ? at.addend + first * size : nullptr,
                         .out = at.out + first * size});
  }
  run_tiles(at, some_rows, some_panels, piece, scratch);
}

void MatrixProduct::run_tiles(const Addresses& at, runtime::Range some_rows,
                              runtime::Range some_panels, runtime::Range piece,
                              std::byte* scratch) const {
  const std::int64_t size = kernels->lane_bytes;
  const std::int64_t run = a_runs ? a_runs->depth.length : 1;
  const std::int64_t depth_block =
      even_block(in_lanes(piece.size()) / run, kDepthBlock / run) * run * kernels->depth_per_lane;
  const bool one_row_block = some_rows.size() <= kRowBlock && !a_runs;
  const std::int64_t widest = std::int64_t{kernels->panel_vectors} * kernels->lanes;
  const std::int64_t panel_block = column_block_bytes() / (widest * size);
  const bool b_reads_well = b.column == 1 && kernels->element_bytes == size &&
                            (some_rows.size() <= kFewRows || std::abs(b.row) * size <= kNearBytes);
  std::byte* const a_copy = scratch + bytes_to_pack_b();
  ProductLookahead ahead(*this, at, {some_rows, piece, some_panels});

  for (std::int64_t first_panel = some_panels.begin; first_panel < some_panels.end;
       first_panel += panel_block) {
    const std::int64_t last_panel = std::min(some_panels.end, first_panel + panel_block);
    for (std::int64_t k = piece.begin; k < piece.end; k += depth_block) {
      const std::int64_t some_depth = std::min(depth_block, piece.end - k);
      const bool is_first = k == piece.begin;
      const bool adds_to_out =
          is_first ? accumulates && at.addend != nullptr : accumulates || depth > kMostAdditions;
      for (std::int64_t row = some_rows.begin, count = 0; row < some_rows.end; row += count) {
        count = rows_in_block(row, some_rows.end);
        PanelProduct p{.rows = count,
                       .depth = in_lanes(some_depth),
                       .addend_stride = is_first ? addend.row : out.row,
                       .out_stride = out.row,
                       .lookahead = at.lookahead,
                       .adds_to_out = adds_to_out};
        if (ahead.is_needed()) {
          p.lookahead =
              ahead.during({{row, row + count}, {k, k + some_depth}, {first_panel, last_panel}});
        }
        supply_a(at.a, row, k, some_depth, some_panels.size() > 2, a_copy, p);
        for (std::int64_t i = first_panel; i < last_panel; ++i) {
          const Panel& panel = panels[i];
          const std::byte* const source =
              at.b + (k * b.row + panel.first_column * b.column) * kernels->element_bytes;
          p.columns = panel.columns;
          p.b_stride = panel.width;
          if (b_is_packed) {
            p.b = at.b + (panel.first_column * in_lanes(depth) + in_lanes(k) * panel.width) * size;
          } else if (b_reads_well && panel.columns == panel.width) {
            p.b = source;
            p.b_stride = b.row;
          } else {
            std::byte* const copy =
                scratch +
                (one_row_block ? 0 : (i - first_panel) * widest * in_lanes(some_depth) * size);
            if (row == some_rows.begin) {
              kernels->pack({source, some_depth, panel.columns, b.row, b.column}, copy,
                            panel.width);
            }
            p.b = copy;
          }
          p.out = at.out + (row * out.row + panel.first_column) * size;
          if (!adds_to_out && !is_first) {
            p.addend = p.out;
          } else if (!adds_to_out && at.addend != nullptr) {
            p.addend = at.addend + (row * addend.row + panel.first_column) * size;
          }
          kernels->multiply_panel(p);
        }
      }
    }
  }
}

}  // namespace steppe::cpu
