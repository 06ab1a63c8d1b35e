#include "cpu/steps/runs.h"

#include <cstdlib>

namespace steppe::cpu {
namespace {

// Shorter runs leave tiles with few rows, or the kernel with short loops. This bound and the next
// are estimates.
constexpr std::int64_t kLeastRun = 10;
// A shallower product is copied, so that it can be collected over the steps of a loop.
constexpr std::int64_t kLeastDepth = 96;

// Finds the runs of the axes [first, end), and cuts them into equal parts of at most `longest`.
Runs runs_along(const graph::Layout& layout, int first, int end, std::int64_t longest) {
  Runs runs{.length = 1, .stride = 1, .starts = {0}};
  for (; end > first; --end) {
    const std::int64_t length = layout.shape[end - 1], stride = layout.strides[end - 1];
    if (runs.length == 1) runs.stride = stride;
    if (length != 1 && stride != runs.length * runs.stride) break;
    runs.length *= length;
  }
  std::int64_t parts = (runs.length + longest - 1) / longest;
  while (runs.length % parts != 0) ++parts;
  runs.length /= parts;
  if (runs.length < kLeastRun) return runs;

  const auto repeat = [&](std::int64_t count, std::int64_t stride) {
    Shape starts;
    for (const std::int64_t start : runs.starts) {
      for (std::int64_t i = 0; i < count; ++i) starts.push_back(start + i * stride);
    }
    runs.starts = std::move(starts);
  };
  for (int axis = first; axis < end; ++axis) repeat(layout.shape[axis], layout.strides[axis]);
  repeat(parts, runs.length * runs.stride);
  return runs;
}

}  // namespace

std::optional<OperandInRuns> find_runs(const graph::Layout& layout, int first_row_axis,
                                       int first_depth_axis, std::int64_t element_bytes) {
  const int rank = static_cast<int>(layout.shape.size());
  const std::int64_t rows = graph::product_of(layout.shape, first_row_axis, first_depth_axis);
  if (rows == 0 || graph::product_of(layout.shape, first_depth_axis, rank) < kLeastDepth) return {};
  OperandInRuns found{runs_along(layout, first_row_axis, first_depth_axis, rows),
                      runs_along(layout, first_depth_axis, rank, kDepthBlock)};
  if (found.rows.length < kLeastRun || found.depth.length < kLeastRun ||
      std::abs(found.depth.stride) * element_bytes > kFarBytes) {
    return {};
  }
  return found;
}

}  // namespace steppe::cpu
