#include "compile/rows/narrowing.h"

#include <algorithm>
#include <cmath>

#include "compile/rows/regions.h"
#include "graph/primitives/dot.h"

namespace steppe::compile {
namespace {

using graph::Op;

// To set up a vector loop and to finish its last, partly filled vector.
constexpr double kCyclesToStartRun = 8;
// A run seldom starts or ends with a cache line, so it brings about one more than it needs.
constexpr double kLineBytes = 64;

// How many runs an axis cuts, where the elements are in C order.
double runs_along(const Shape& shape, int axis) {
  return axis < 0 ? 0 : static_cast<double>(graph::product_of(shape, 0, axis));
}

// A product takes whole vectors of columns, and with only one it waits for its other operand.
double time_per_column(double columns) {
  constexpr double kLanes = 8, kLeastColumns = 12;
  return std::max(std::ceil(columns / kLanes) * kLanes, kLeastColumns) / columns;
}

}  // namespace

void Narrowing::add_kernel(const Tensor& node, const graph::Split& split, double repeats) {
  if (node->op == Op::Dot) {
    const graph::DotAxes axes(*graph::key(node));
    if (split.results[0] >= axes.batch_axes + axes.m_axes && axes.n > 0)
      products_.push_back({repeats * cycles_of(node), static_cast<double>(axes.n) / rows_});
    return;
  }
  double runs = 0;
  if (const std::optional<std::size_t> part = part_of_update(node)) {
    runs = runs_along(node->inputs[*part].shape(), split.operands[*part]);
  } else {
    runs = runs_along(node.shape(), split.results[0]);
    const bool picks = node->op == Op::Gather || node->op == Op::SliceAt;
    for (std::size_t i = picks ? 1 : 0; i < node->inputs.size(); ++i)
      runs = std::max(runs, runs_along(node->inputs[i].shape(), split.operands[i]));
  }
  // In a chain, only the ops that repeat an operand or have one with gaps go run by run.
  const double share = graph::is_elementwise(node->op) ? 0.25 : 1;
  if (runs > 1) cycles_per_block_ += repeats * share * runs * kCyclesToStartRun;
}

void Narrowing::add_strided(const TensorSpec& spec, int axis, double bytes_per_cycle) {
  if (const double runs = runs_along(spec.shape, axis); runs > 1)
    cycles_per_block_ += runs * (kCyclesToStartRun / 2 + kLineBytes / bytes_per_cycle);
}

double Narrowing::cycles(std::int64_t blocks) const {
  double lost = static_cast<double>(blocks - 1) * cycles_per_block_;
  const double block_rows = std::ceil(rows_ / static_cast<double>(blocks));
  for (const auto& [whole, columns_per_row] : products_) {
    const double slowdown =
        time_per_column(columns_per_row * block_rows) / time_per_column(columns_per_row * rows_);
    lost += whole * std::max(slowdown - 1, 0.0);
  }
  return lost;
}

}  // namespace steppe::compile
