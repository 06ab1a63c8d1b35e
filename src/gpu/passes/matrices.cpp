#include "gpu/passes/matrices.h"

#include <algorithm>

#include "gpu/kernels/kernels.h"
#include "gpu/kernels/running_fold.h"
#include "gpu/regions.h"
#include "graph/prim.h"

namespace steppe::gpu {
namespace {

// Chooses the depth of a piece: a multiple of `unit` that fills the GPU evenly, and if possible
// leaves no remainder, which takes another launch. The costs are from data sheets, and only rank
// the choices.
std::int64_t depth_of_a_piece(const graph::DotAxes& axes, std::int64_t deepest, std::int64_t unit,
                              int multiprocessors) {
  // The cost of writing and reading one element of a piece's result. The unit is the time that two
  // tiles take for one term.
  constexpr double kElement = 2e-5;
  // With a remainder, the pieces of several matrices are not evenly spaced, and so must be copied.
  const double with_a_rest = axes.batch > 1 ? 4 : 1.25;
  constexpr std::int64_t kTile = 128;
  const std::int64_t tiles = axes.batch * ceil_div(axes.m, kTile) * ceil_div(axes.n, kTile);
  const std::int64_t slots = 2 * std::int64_t{multiprocessors};
  const auto cost_of = [&](std::int64_t depth) {
    const std::int64_t pieces = axes.k / depth, rest = axes.k % depth;
    const std::int64_t terms = (pieces * tiles + slots - 1) / slots * depth + rest;
    const std::int64_t elements = pieces * axes.batch * axes.m * axes.n;
    return (static_cast<double>(terms) + kElement * static_cast<double>(elements)) *
           (rest > 0 ? with_a_rest : 1);
  };
  std::int64_t best = deepest;
  // More pieces than this would take a second launch to add up.
  constexpr std::int64_t kMostPieces = 256;
  const std::int64_t least = std::max({kTile, 4 * std::min(axes.m, axes.n), axes.k / kMostPieces});
  for (std::int64_t depth = deepest; depth >= least; depth -= unit) {
    if (cost_of(depth) < cost_of(best)) best = depth;
  }
  return best;
}

}  // namespace

std::array<Matrices, 2> Matrices::of(const graph::DotAxes& axes, const Tensors& operands) {
  const auto of = [&](const Tensor& x, int row_axes, std::int64_t rows, std::int64_t columns) {
    const std::optional<graph::Layout> layout = layout_under_views(x);
    if (!layout || !lies_by_columns(*layout, axes.batch_axes, row_axes))
      return Matrices{x, {axes.batch, rows, columns}};
    const Tensor swapped = graph::swap_groups(x, axes.batch_axes, row_axes);
    return Matrices{swapped, {axes.batch, columns, rows}, true};
  };
  return {of(operands[0], axes.m_axes, axes.m, axes.k),
          of(operands[1], axes.k_axes, axes.k, axes.n)};
}

Tensor Matrices::by_rows(const Tensor& stored) const {
  return is_by_columns ? prim::transpose(stored, {0, 2, 1}) : stored;
}

Tensor product_in_pieces(const Tensor& dot, const Tensors& operands, int multiprocessors) {
  const graph::DotAxes axes(*dot.node());
  // The pieces' results then take at most a quarter of an operand's memory.
  const std::int64_t deepest = std::max(4 * kMostAdditions, 8 * std::min(axes.m, axes.n));
  if (dot.dtype() != DType::Float32 || axes.k < 4 * deepest) return {};
  const auto [left, right] = Matrices::of(axes, operands);
  const Tensor a = left.by_rows(prim::reshape(left.whole, left.shape));
  const Tensor b = right.by_rows(prim::reshape(right.whole, right.shape));
  const auto products = [&](std::int64_t first, std::int64_t count, std::int64_t each) {
    const Tensor x = prim::reshape(prim::slice_axis(a, 2, first, count * each),
                                   {axes.batch, axes.m, count, each});
    const Tensor y = prim::reshape(prim::slice_axis(b, 1, first, count * each),
                                   {axes.batch, count, each, axes.n});
    return graph::record(graph::Op::Dot, {prim::transpose(x, {0, 2, 1, 3}), y},
                         {.dtype = DType::Float32, .batch = 2, .contracted = 1});
  };
  // If an operand is contiguous along the depth, its pieces must start at aligned addresses.
  const std::int64_t unit = left.is_by_columns && !right.is_by_columns ? 1 : 8;
  const std::int64_t depth = depth_of_a_piece(axes, deepest, unit, multiprocessors),
                     rest = axes.k % depth;
  const Tensor most = prim::reduce(graph::Op::Add, products(0, axes.k / depth, depth), {1});
  return prim::reshape(rest == 0 ? most : prim::add(most, products(axes.k - rest, 1, rest)),
                       dot.shape());
}

}  // namespace steppe::gpu
