#include "cpu/steps/packed_copy.h"

#include <algorithm>

#include "cpu/loops.h"
#include "cpu/steps/kernel.h"
#include "graph/message.h"
#include "system/machine.h"

namespace steppe::cpu {

using graph::message;
using runtime::Range;

int loop_to_pack_for(Builder& builder, const Place& weights, bool could_stream) {
  // The most bytes of copies for one loop. Weights beyond any cache come from memory either way,
  // and their copies would double a language model's size. A while loop may end after one step, and
  // so gets less.
  constexpr std::int64_t kMostBytes = 128 << 20, kMostForOpenLoop = 16 << 20;
  // Packed copies beat streaming only while they fit in L3. Recurrent layers of 128 to 512 units
  // then took 0.75 to 0.85 of the time, at 4 to 8 rows.
  constexpr std::int64_t kMostCached = 32 << 20;
  const int level = builder.loop_inside(weights.varies_at).value_or(0);
  if (level == 0) return 0;
  std::int64_t bytes = weights.spec().bytes();
  for (const auto& [identity, copy] : builder.scope(level).copies) bytes += copy.spec().bytes();
  bool is_open = false;
  for (int inner = level; inner <= builder.depth(); ++inner)
    is_open |= builder.scope(inner).is_loop() && builder.scope(inner).length == 0;
  if (could_stream) return !is_open && bytes <= kMostCached ? level : 0;
  return bytes <= (is_open ? kMostForOpenLoop : kMostBytes) ? level : 0;
}

Place packed_copy(Builder& builder, const Place& matrix, const std::vector<Panel>& panels,
                  int loop_depth, const Collecting& collecting) {
  const Strides strides = strides_of(matrix);
  const std::int64_t rows = rows_of(matrix);
  graph::Encoding identity{matrix.buffer,        static_cast<std::int64_t>(matrix.value),
                           matrix.layout.offset, rows,
                           strides.row,          strides.column,
                           collecting.steps,     collecting.counter};
  for (const Panel& panel : panels) identity.insert(identity.end(), {panel.columns, panel.width});
  Place& copy = builder.scope(loop_depth).copies[identity];
  if (copy.buffer >= 0) return copy;

  const ProductKernels* kernels = product_kernels(matrix.dtype);
  const std::int64_t lane_rows = (rows + kernels->depth_per_lane - 1) / kernels->depth_per_lane;
  const std::int64_t depth = lane_rows * collecting.steps;
  const TensorSpec spec{kernels->lane_bytes == 4 ? DType::Float32 : DType::Float64,
                        {depth, panels.back().first_column + panels.back().width}};
  copy = collecting.steps > 1 ? builder.allocate_for_loop(spec)
                              : builder.allocate_at(loop_depth - 1, spec);
  const int at = collecting.steps > 1 ? loop_depth : loop_depth - 1;
  // Threads take the panels that they will multiply by or, if those are too few, some rows of each.
  const int parts = builder.parts_at(
      at, static_cast<double>(matrix.spec().bytes()) / system::rates().copied_bytes());
  const bool shares_rows = std::ssize(panels) < parts;

  auto step = make_step([=, from = builder.use(matrix),
                         to = builder.use(copy, copy.spec().bytes() / collecting.steps)](
                            const Frame& frame) {
    const std::int64_t first_row =
        collecting.steps > 1 ? frame.slot(collecting.counter).count % collecting.steps * lane_rows
                             : 0;
    runtime::parallel(parts, [&](int part) {
      const Range some = shares_rows ? runtime::share_of(rows, part, parts, kernels->depth_per_lane)
                                     : Range{0, rows};
      const Range share = shares_rows ? Range{0, std::ssize(panels)}
                                      : runtime::share_of(std::ssize(panels), part, parts);
      const std::int64_t lane_row = first_row + some.begin / kernels->depth_per_lane;
      for (std::int64_t i = share.begin; i < share.end && some.size() > 0; ++i) {
        const Panel& panel = panels[i];
        const std::int64_t first = panel.first_column * strides.column + some.begin * strides.row;
        kernels->pack(
            {frame[from] + first * kernels->element_bytes, some.size(), panel.columns, strides.row,
             strides.column},
            frame[to] + (panel.first_column * depth + lane_row * panel.width) * kernels->lane_bytes,
            panel.width);
      }
    });
  });
  builder.emit_at(at, std::move(step),
                  message(collecting.steps > 1 ? "collect " : "pack ", to_string(matrix), " -> ",
                          to_string(copy), threads_note(parts)));
  return copy;
}

}  // namespace steppe::cpu
