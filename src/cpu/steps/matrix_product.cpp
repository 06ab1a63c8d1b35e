#include "cpu/steps/matrix_product.h"

#include <algorithm>
#include <cstdlib>
#include <cstring>

#include "cpu/jit/panel_kernel.h"
#include "cpu/steps/product_lookahead.h"
#include "cpu/steps/spill.h"

namespace steppe::cpu {
namespace {

// Cache blocking as in GotoBLAS. 48 rows are whole register tiles of 4, 6 or 8 rows, and
// kDepthBlock by kColumnBlockBytes is half of an L2 of 1 MB.
constexpr std::int64_t kRowBlock = 48;
static_assert(kRowBlock <= jit::PanelKernel::kMostRows);
constexpr std::int64_t kColumnBlockBytes = 1024;
// With no more depth than this, a copy of a stays in L1 whether it lies by rows or by depth.
constexpr std::int64_t kShallow = 64;
// Rows that are further apart than this crowd a few cache sets, so they are worth copying.
constexpr std::int64_t kNearBytes = 512;
// Rows of a copy are an odd number of times so many lanes apart, which spreads them over the cache.
constexpr std::int64_t kLanesOfPadding = 16;
// Too few rows to repay packing b.
constexpr std::int64_t kFewRows = 8;

std::int64_t even_block(std::int64_t count, std::int64_t most) {
  if (count <= most) return count;
  const std::int64_t blocks = (count + most - 1) / most;
  return (count + blocks - 1) / blocks;
}

// A block of a that is read where it lies needs no room, and so may be taller.
std::int64_t tallest_block(const MatrixProduct& p) {
  const bool is_in_place = p.a.column == 1 && p.kernels->element_bytes == p.kernels->lane_bytes;
  return is_in_place ? jit::PanelKernel::kMostRows : kRowBlock;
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
    const std::int64_t used = std::min(width, columns - first);
    const bool is_alike = i > 0 && panels.back().columns == used;
    panels.push_back({first, used, width,
                      is_alike ? panels.back().generated : jit::panel_kernel(kernels, used)});
  }
  return panels;
}

// If a is stored by columns, a tile touches a new cache line at each step of the depth. The next
// tiles find those lines in L1 only if they are few, and spread over its sets.
bool MatrixProduct::is_worth_copying_a() const {
  constexpr std::int64_t kWayBytes = 4096, kWaysForA = 4, kMostLines = 160;
  // With fewer columns, the copy takes as long as the misses that it saves, unless strides are
  // long.
  constexpr std::int64_t kColumnsToRepay = 192;
  if (a_is_packed || a_runs) return false;
  const std::int64_t step = std::abs(a.column) * kernels->element_bytes;
  if (!has_generated_code() || step < system::kCacheLine) return step > kFarBytes;
  const std::int64_t spacing = std::min(step & -step, kWayBytes);
  return (depth > kMostLines || depth * spacing > kWaysForA * kWayBytes) &&
         (step > kFarBytes || panels.back().first_column >= kColumnsToRepay);
}

// With little depth there is room for more columns, and a is then read or packed less often.
// Generated code prefetches each panel, so its block of b may outgrow L2 to save copies of a.
std::int64_t MatrixProduct::column_block_bytes() const {
  const bool spares_copies = has_generated_code() && depth > kShallow && is_worth_copying_a();
  return kColumnBlockBytes * (2 * in_lanes(depth) <= kDepthBlock ? 2 : 1) * (spares_copies ? 3 : 1);
}

std::int64_t MatrixProduct::widest_call() const {
  return std::min(panels.back().first_column + panels.back().width, largest.width);
}

std::int64_t MatrixProduct::lanes_in_depth_block() const {
  return std::min(in_lanes(std::min(depth, largest.depth)), kDepthBlock);
}

// Whether b's full panels are read without packing. If so, that holds for fewer rows too.
bool MatrixProduct::reads_b_in_place(std::int64_t some_rows) const {
  // Vectors that lie across cache lines take two loads, which many rows would each pay for.
  const bool is_aligned = (b.row & (kernels->lanes - 1)) == 0;
  return b.column == 1 && kernels->element_bytes == kernels->lane_bytes &&
         (some_rows <= kFewRows || (std::abs(b.row) * kernels->lane_bytes <= kNearBytes &&
                                    (is_aligned || some_rows <= kRowBlock)));
}

// A single block of rows is done with each panel before it packs the next.
std::int64_t MatrixProduct::bytes_to_pack_b() const {
  if (b_is_packed || panels.empty()) return 0;
  if (reads_b_in_place(std::min(rows, largest.rows)) &&
      panels.back().columns == panels.back().width)
    return 0;
  const bool keeps_copies = a_runs || std::min(rows, largest.rows) > tallest_block(*this);
  const std::int64_t kept =
      keeps_copies ? column_block_bytes()
                   : std::int64_t{kernels->panel_vectors} * kernels->lanes * kernels->lane_bytes;
  return lanes_in_depth_block() * std::min(widest_call() * kernels->lane_bytes, kept);
}

std::int64_t MatrixProduct::bytes_to_pack() const {
  const bool copies_a = !a_runs && !a_is_packed &&
                        (kernels->element_bytes != kernels->lane_bytes || is_worth_copying_a());
  const std::int64_t lanes = (lanes_in_depth_block() + 2 * kLanesOfPadding) * kRowBlock;
  return bytes_to_pack_b() + (copies_a ? lanes * kernels->lane_bytes : 0);
}

std::int64_t MatrixProduct::scratch_bytes() const {
  if (depth_of_a_piece() == depth || panels.empty()) return bytes_to_pack();
  return bytes_to_pack() +
         std::min(rows, largest.rows) * widest_call() * static_cast<std::int64_t>(sizeof(double));
}

// A very deep float32 product is taken in pieces, whose sums are added up in float64.
std::int64_t MatrixProduct::depth_of_a_piece() const {
  if (depth <= kMostAdditions || kernels->lane_bytes != sizeof(float)) return depth;
  const std::int64_t run = a_runs ? a_runs->depth.length : 1;
  const std::int64_t per_addition = multiply_column != nullptr ? kernels->lanes
                                    : streams_a_row()          ? 1
                                                               : kDepthBlock / run * run;
  return depth > kMostAdditions * per_addition ? kAdditionsPerSpill * per_addition : depth;
}

// A block never spans two runs. The last block absorbs a short remainder, which alone would be
// slow.
std::int64_t MatrixProduct::rows_in_block(std::int64_t row, std::int64_t end) const {
  if (!a_runs) return end - row <= tallest_block(*this) ? end - row : kRowBlock;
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
  if (a_is_packed)
    return use(a_start + (row * a.row + in_lanes(k) * a.column) * kernels->lane_bytes, a.row,
               a.column);
  if (a_runs) {
    const Runs &lines = a_runs->rows, &runs = a_runs->depth;
    const std::int64_t start = lines.starts[row / lines.length] + row % lines.length * lines.stride;
    p.depth = runs.length;
    p.runs = some_depth / runs.length;
    p.run_starts = &runs.starts[k / runs.length];
    return use(a_start + start * kernels->lane_bytes, lines.stride, runs.stride);
  }
  const std::byte* const block = a_start + (row * a.row + k * a.column) * kernels->element_bytes;
  if (kernels->depth_per_lane == 2) {
    if (a.column == 1 && a.row % 2 == 0 && some_depth % 2 == 0) return use(block, a.row / 2, 1);
  } else if (kernels->element_bytes == kernels->lane_bytes &&
             !(is_reused && is_worth_copying_a())) {
    return use(block, a.row, a.column);
  } else if (a.column == 1 || (has_generated_code() && some_depth > kShallow)) {
    // Copies by rows. Of a copy by columns, a tile would use only a quarter of each cache line.
    const std::int64_t stride = ((some_depth / kLanesOfPadding + 1) | 1) * kLanesOfPadding;
    kernels->pack({block, p.rows, some_depth, a.row, a.column}, copy, stride);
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

void MatrixProduct::run_piece(const Addresses& at, const runtime::Range& some_rows,
                              const runtime::Range& some_panels, const runtime::Range& piece,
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

const std::byte* MatrixProduct::packed_panel(const std::byte* b_start, std::int64_t panel,
                                             std::int64_t k) const {
  const Panel& found = panels[panel];
  return b_start +
         (found.first_column * in_lanes(depth) + in_lanes(k) * found.width) * kernels->lane_bytes;
}

// One block of rows, of depth and of panels.
struct MatrixProduct::Block {
  std::int64_t row, k, depth, first_panel, last_panel;
  bool is_first_in_rows, is_last_in_rows, is_first_in_depth, reads_b_in_place;
  // If b is packed already, the panel that the next block starts with.
  const std::byte* next_b;
};

// `p` has its rows of a. A panel that is not packed yet is packed by the first block of rows.
void MatrixProduct::run_block(const Addresses& at, const Block& block, std::byte* scratch,
                              PanelProduct& p) const {
  const std::int64_t size = kernels->lane_bytes, lanes_deep = in_lanes(block.depth);
  const bool keeps_copies = !block.is_first_in_rows || !block.is_last_in_rows;
  const auto copy_of = [&](std::int64_t panel) {
    const std::int64_t column = panels[panel].first_column - panels[block.first_panel].first_column;
    return scratch + (keeps_copies ? column * lanes_deep * size : 0);
  };
  for (std::int64_t i = block.first_panel, end = 0; i < block.last_panel; i = end) {
    const Panel& panel = panels[i];
    const bool is_in_place = block.reads_b_in_place && panel.columns == panel.width;
    const bool packs = !b_is_packed && !is_in_place && block.is_first_in_rows;
    const bool packs_on_the_way = packs && b.column == 1 && kernels->element_bytes == size &&
                                  panel.generated != nullptr && panel.generated->can_pack();
    end = i + 1;
    while (panel.generated != nullptr && !packs && end < block.last_panel &&
           panels[end].generated == panel.generated) {
      ++end;
    }
    const bool is_last = end == block.last_panel;
    const std::byte* const source =
        at.b + (block.k * b.row + panel.first_column * b.column) * kernels->element_bytes;
    jit::PanelRun run{.panels = end - i, .b_stride = panel.width};
    p.columns = panel.columns;
    p.b_stride = panel.width;
    if (b_is_packed) {
      p.b = packed_panel(at.b, i, block.k);
      run.b_stride *= in_lanes(depth);
      run.next_b = is_last ? block.next_b : packed_panel(at.b, end, block.k);
    } else if (is_in_place || packs_on_the_way) {
      p.b = source;
      p.b_stride = b.row;
    } else if (packs) {
      p.b = copy_of(i);
      kernels->pack({source, block.depth, panel.columns, b.row, b.column}, copy_of(i), panel.width);
    } else {
      p.b = copy_of(i);
      run.b_stride *= lanes_deep;
      run.next_b = copy_of(is_last ? block.first_panel : end);
    }
    p.out = at.out + (block.row * out.row + panel.first_column) * size;
    if (!block.is_first_in_depth) {
      p.addend = p.out;
    } else if (at.addend != nullptr) {
      p.addend = at.addend + (block.row * addend.row + panel.first_column) * size;
    }
    if (packs_on_the_way) {
      panel.generated->pack_and_multiply(p, copy_of(i));
    } else if (panel.generated != nullptr) {
      panel.generated->multiply(p, run);
    } else {
      kernels->multiply_panel(p);
    }
  }
}

void MatrixProduct::run_tiles(const Addresses& at, const runtime::Range& some_rows,
                              const runtime::Range& some_panels, const runtime::Range& piece,
                              std::byte* scratch) const {
  const std::int64_t size = kernels->lane_bytes;
  std::int64_t depth_block = piece.size();
  // Generated code streams packed panels, so a short rest is not worth a block, unless a is copied.
  const bool needs_no_copy = b_is_packed && has_generated_code() && !a_runs && a.column == 1 &&
                             kernels->element_bytes == size;
  if (in_lanes(depth_block) > (needs_no_copy ? 2 : 1) * kDepthBlock) {
    const std::int64_t run = a_runs ? a_runs->depth.length : 1;
    depth_block =
        even_block(in_lanes(depth_block) / run, kDepthBlock / run) * run * kernels->depth_per_lane;
  }
  const std::int64_t columns = panels[some_panels.end - 1].first_column +
                               panels[some_panels.end - 1].width -
                               panels[some_panels.begin].first_column;
  std::int64_t panel_block = some_panels.size();
  if (columns * size > kColumnBlockBytes) {
    const std::int64_t widest_bytes = size * kernels->panel_vectors * kernels->lanes;
    panel_block = even_block(panel_block, column_block_bytes() / widest_bytes);
  }
  const bool b_reads_well = reads_b_in_place(some_rows.size());
  std::byte* const a_copy = scratch + bytes_to_pack_b();
  const auto run_blocks = [&](auto lookahead_during) {
    for (std::int64_t first = some_panels.begin; first < some_panels.end; first += panel_block) {
      const std::int64_t last = std::min(some_panels.end, first + panel_block);
      for (std::int64_t k = piece.begin; k < piece.end; k += depth_block) {
        const std::int64_t k_end = std::min(k + depth_block, piece.end);
        for (std::int64_t row = some_rows.begin, end = 0; row < some_rows.end; row = end) {
          end = row + rows_in_block(row, some_rows.end);
          const std::byte* next_b = nullptr;
          if (b_is_packed) {
            next_b = end < some_rows.end ? packed_panel(at.b, first, k)
                     : k_end < piece.end
                         ? packed_panel(at.b, first, k_end)
                         : packed_panel(at.b, std::min(last, some_panels.end - 1), piece.begin);
          }
          PanelProduct p;
          p.rows = end - row;
          p.depth = in_lanes(k_end - k);
          p.addend = nullptr;
          p.addend_stride = k == piece.begin ? addend.row : out.row;
          p.out_stride = out.row;
          p.lookahead = lookahead_during(ProductBlock{{row, end}, {k, k_end}, {first, last}});
          supply_a(at.a, row, k, k_end - k, some_panels.size() > 2, a_copy, p);
          run_block(at,
                    {row, k, k_end - k, first, last, row == some_rows.begin, end == some_rows.end,
                     k == piece.begin, b_reads_well, next_b},
                    scratch, p);
        }
      }
    }
  };
  if (!ProductLookahead::is_needed(*this, at, some_rows.size(), piece.size(), columns))
    return run_blocks([&](const ProductBlock&) { return at.lookahead; });
  ProductLookahead ahead(*this, at, {some_rows, piece, some_panels});
  run_blocks([&](const ProductBlock& block) { return ahead.during(block); });
}

}  // namespace steppe::cpu
