#include "gpu/sweeps/tiling.h"

#include <algorithm>

#include "gpu/kernels/source.h"

namespace steppe::gpu {
namespace {

using graph::Op;

// How many of a thread's 255 registers the sums and scores may take. With this limit, NVRTC 13
// spills nothing.
constexpr int kMostRegisters = 176;

bool suits_tensor_cores(const Sweep& sweep, const Traits& traits) {
  const DType dtype = sweep.own_operands[0].dtype();
  const auto is_alike = [&](const Tensor& operand) { return operand.dtype() == dtype; };
  return is_half(dtype) && traits.architecture >= (dtype == DType::Float16 ? 75 : 80) &&
         std::ranges::all_of(graph::joined(sweep.own_operands, sweep.other_operands), is_alike);
}

int registers_for(const Sweep& sweep, const Tiling& tiling) {
  int columns = (static_cast<int>(sweep.sources.size()) + 1) * tiling.columns;
  for (const Sweep::Total& total : sweep.totals)
    columns += total.is_product() ? tiling.padded(total.operand()) : tiling.lanes();
  return tiling.thread_rows * columns / tiling.lanes();
}

// An upper bound. It starts with the flags of `any_thread` and the packed draws. All that comes
// from the other side is double-buffered.
std::int64_t shared_bytes_for(const Sweep& sweep, const Tiling& tiling) {
  std::int64_t bytes = tiling.threads() + tiling.rows() * tiling.columns / 4;
  for (const Tensor& operand : sweep.own_operands)
    bytes += tiling.rows() * tiling.pitch(operand) * tiling.element_bytes();
  for (const Tensor& operand : sweep.other_operands)
    bytes += 2 * tiling.columns * tiling.pitch(operand) * tiling.element_bytes();
  for (const Tensor& node : sweep.nodes) {
    if (node->op == Op::Broadcast && node.shape() == sweep.axes.shape &&
        sweep.axes.sides_of(node) == kOther) {
      bytes += 2 * tiling.columns * std::max<std::int64_t>(4, size_of(node.dtype()));
    }
  }
  for (const Sweep::Total& total : sweep.totals) {
    if (total.is_product() && !tiling.on_tensor_cores)
      bytes += 4 * tiling.rows() * tiling.pitch_of_terms();
    if (!total.is_product()) bytes += 4 * tiling.threads() * tiling.thread_rows;
  }
  return bytes;
}

}  // namespace

int Tiling::padded(const Tensor& operand) const {
  const int multiple = on_tensor_cores || depth_of(operand) > 8 ? 16 : 8;
  return static_cast<int>(ceil_div(depth_of(operand), multiple)) * multiple;
}

std::optional<Tiling> tiling_for(const Sweep& sweep, const Traits& traits) {
  // The 3 is for two Aids and a guard.
  if (sweep.sources.empty() || sweep.parameters.size() + sweep.totals.size() + 3 > kMostPointers)
    return {};
  const bool on_tensor_cores = suits_tensor_cores(sweep, traits);
  constexpr std::pair<int, int> kShapes[] = {{4, 64}, {8, 64}, {4, 32}, {2, 32},
                                             {4, 16}, {2, 16}, {1, 16}};
  std::optional<Tiling> best;
  std::int64_t best_merit = 0;
  for (const auto& [warps, columns] : kShapes) {
    Tiling tiling{on_tensor_cores, warps, on_tensor_cores ? 2 : 4, columns};
    while (tiling.warps > 1 && tiling.rows() >= 2 * sweep.axes.own_length()) tiling.warps /= 2;
    while (tiling.columns > tiling.threads() ||
           (tiling.columns > 16 && tiling.columns >= 2 * sweep.axes.other_length())) {
      tiling.columns /= 2;
    }
    // A multiprocessor has registers for 8 such warps, which hide each other's latencies. With more
    // columns, each read from shared memory serves more arithmetic.
    const std::int64_t groups = traits.shared_bytes / shared_bytes_for(sweep, tiling);
    const std::int64_t merit = std::min<std::int64_t>(groups * tiling.warps, 8) * tiling.columns;
    if (merit <= best_merit || registers_for(sweep, tiling) > kMostRegisters) continue;
    best = tiling;
    best_merit = merit;
  }
  return best;
}

}  // namespace steppe::gpu
