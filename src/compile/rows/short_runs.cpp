#include "compile/rows/short_runs.h"

#include <algorithm>
#include <cmath>

#include "compile/rows/regions.h"
#include "graph/primitives/dot.h"

namespace steppe::compile {
namespace {

using graph::Op;

// The time to set up a vector loop and to finish its last, partly filled vector.
constexpr double kCyclesToStartRun = 8;
// A run seldom starts or ends with a cache line, so it brings about one more than it needs.
constexpr double kLineBytes = 64;

// From this many elements on, starting a run is hidden behind the work on the one before.
constexpr double kLongRun = 64;

// The time for a column, relative to a wide product's. A product works on whole vectors of columns,
// and with only one vector it is bound by reading its other operand.
double time_per_column(double columns) {
  constexpr double kLanes = 8, kLeastColumns = 12;
  return std::max(std::ceil(columns / kLanes) * kLanes, kLeastColumns) / columns;
}

}  // namespace

void ShortRuns::add_kernel(const Tensor& node, const graph::Split& split, double repeats) {
  if (node->op == Op::Dot) {
    const graph::DotAxes axes(*graph::key(node));
    if (split.results[0] >= axes.batch_axes + axes.m_axes && axes.n > 0)
      products_.push_back({repeats * cycles_of(node), static_cast<double>(axes.n) / rows_});
    return;
  }
  // The operand that the kernel iterates over: an update's part or a fold's terms. With none, it
  // iterates over its result.
  std::optional<std::size_t> operand = part_of_update(node);
  const bool picks = node->op == Op::Gather || node->op == Op::SliceAt;
  if (!operand && !picks && !node->inputs.empty() && node->inputs[0].size() > node.size())
    operand = 0;
  // In a chain, only the ops that repeat an operand or have one with gaps go run by run.
  const double share = graph::is_elementwise(node->op) ? 0.25 : 1;
  add_runs(operand ? node->inputs[*operand].shape() : node.shape(),
           operand ? split.operands[*operand] : split.results[0],
           repeats * share * kCyclesToStartRun);
}

void ShortRuns::add_strided(const TensorSpec& spec, int axis, double bytes_per_cycle) {
  add_runs(spec.shape, axis, kCyclesToStartRun / 2 + kLineBytes / bytes_per_cycle);
}

void ShortRuns::add_runs(const Shape& shape, int axis, double cycles_each) {
  const auto runs = static_cast<double>(axis < 0 ? 0 : graph::product_of(shape, 0, axis));
  if (runs > 1)
    runs_.push_back({runs * cycles_each, static_cast<double>(element_count(shape)) / runs / rows_});
}

double ShortRuns::cycles_of_restarts(std::int64_t blocks, double full_run) const {
  const double block_rows = std::ceil(rows_ / static_cast<double>(blocks));
  double lost = 0;
  for (const auto& [cycles_to_start, elements_per_row] : runs_)
    lost += cycles_to_start * std::max(1 - elements_per_row * block_rows / full_run, 0.0);
  return static_cast<double>(blocks - 1) * lost;
}

double ShortRuns::cycles(std::int64_t blocks) const {
  const double block_rows = std::ceil(rows_ / static_cast<double>(blocks));
  double lost = cycles_of_restarts(blocks, kLongRun);
  for (const auto& [whole, columns_per_row] : products_) {
    const double slowdown =
        time_per_column(columns_per_row * block_rows) / time_per_column(columns_per_row * rows_);
    lost += whole * std::max(slowdown - 1, 0.0);
  }
  return lost;
}

double ShortRuns::cycles_of_small_tiles(std::int64_t blocks) const {
  // When applied to all regions, these two numbers changed the plans of 55 of 900 random programs,
  // and saved those 5% of their time.
  constexpr double kElementsOfATile = 1024, kStartsOfASmallTile = 3;
  return kStartsOfASmallTile * cycles_of_restarts(blocks, kElementsOfATile);
}

}  // namespace steppe::compile
