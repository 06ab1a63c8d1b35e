#include "gpu/loops/cycles.h"

#include <algorithm>

#include "graph/primitives/dot.h"

namespace steppe::gpu {
namespace {

constexpr double kBarrier = 40, kLoad = 400, kLaunch = 4000;
// The cycles between a thread's instructions in a stage, most of which depend on the previous one.
constexpr double kDependentIssue = 3;
// The bandwidth that a multiprocessor gets from the L2 cache while all the others read too.
constexpr double kBytesPerCycle = 24;
// The cycles between two multiply-adds into the same sum: scalar ones, and those of a tensor core.
constexpr double kScalarLatency = 4, kSquareLatency = 32;
constexpr double kSquareIssue = 8;

// `alone` is the time of one group on an otherwise idle multiprocessor. `busy` is how long it
// occupies the multiprocessor's units.
struct Time {
  double alone = 0, busy = 0;

  void add(double latency, double occupied) {
    alone += std::max(latency, occupied);
    busy += occupied;
  }
};

// The time of work on two different units of a multiprocessor, which never overlap completely.
double overlapped(double a, double b) { return std::max(a, b) + std::min(a, b) / 4; }

void add_stage(Time& time, const Stage& stage, const LoopTiling& tiling) {
  double instructions = stage.instructions + 4;
  for (std::size_t i = 0; i < tiling.product_sets.size(); ++i)
    instructions += 2.0 * stage.panels_by_set[i] * tiling.product_sets[i].splits;
  const auto items = static_cast<double>(tiling.items(stage.width));
  const auto warps =
      static_cast<double>(ceil_div(tiling.rows * tiling.units(stage.width), kWarpThreads));
  time.add(items * instructions * kDependentIssue, instructions * warps / kSchedulers);
  if (!tiling.prefetches && !stage.inputs.empty()) time.alone += kLoad;
}

void add_product_set(Time& time, const ProductSet& set, const ProductSetTiling& own, int rows) {
  const double words = registers_of(set.dtype);
  const auto warps = static_cast<double>(ceil_div(own.threads, kWarpThreads));
  const double sums = own.sums(rows);
  const double vector_reads = own.deep * own.passes(rows);
  const double weight_reads = (own.deep - own.in_registers) * own.across;
  const double multiplying = own.uses_tensor_cores ? vector_reads * (own.across * kSquareIssue + 4)
                                                   : vector_reads * own.across * kQuad;
  const double instructions = words * (multiplying + vector_reads + weight_reads + 2 * sums);
  // A warp takes two cycles to read a quad that its threads share, and four if each thread reads
  // its own.
  const bool shares_quads = own.uses_tensor_cores ? rows <= 2 : own.lanes >= 4;
  const double reads =
      words * warps * ((shares_quads ? 2 : 4) * vector_reads + 4 * weight_reads + sums);
  // With only one warp for each scheduler, nothing hides its latencies.
  const double slowest = std::max(
      instructions * std::max<double>(1.5, ceil_div(own.threads, kWarpThreads * kSchedulers)),
      own.deep * (own.uses_tensor_cores ? kSquareLatency : kQuad * kScalarLatency));
  time.add(overlapped(slowest, reads), overlapped(instructions * warps / kSchedulers, reads));
  // The layers that are read from global memory. All warps reach them at once, so little hides
  // their latency.
  const double streamed = (own.deep - own.in_registers - own.in_shared) * own.across;
  if (streamed == 0) return;
  const double streaming = streamed * own.threads * words * 16 / kBytesPerCycle;
  time.add(kLoad + streaming * 3 / 4, streaming * 3 / 4);
}

}  // namespace

double cycles_in_kernel(const Stages& stages, const LoopTiling& tiling, std::int64_t together) {
  Time time;
  for (const Stage& stage : stages.all()) add_stage(time, stage, tiling);
  for (std::size_t i = 0; i < tiling.product_sets.size(); ++i)
    add_product_set(time, stages.product_sets()[i], tiling.product_sets[i], tiling.rows);
  time.alone +=
      (kBarrier + static_cast<double>(tiling.threads) / kWarpThreads) * (stages.phases() - 1);
  for (int phase = 0; tiling.members > 1 && phase < stages.phases(); ++phase) {
    std::int64_t bytes = 0;
    for (const SharedArray& array : stages.arrays()) {
      if (array.last_phase == phase)
        bytes += tiling.rows * array.value.size() * size_of(widened(array.value.dtype()));
    }
    if (bytes > 0)
      time.alone += kCyclesOfATeamBarrier + static_cast<double>(bytes) / kBytesPerCycle;
  }
  const auto others = static_cast<double>(together - 1);
  return std::max(time.alone + time.busy * others / 2, time.busy * (others + 1));
}

double cycles_as_launches(const graph::Graph& body, int phases, const Traits& traits) {
  constexpr double kFlopsPerCycle = 128, kTensorCoreGain = 8, kElementsPerCycle = 16;
  double cycles = 0;
  for (const Tensor& node : graph::sorted_nodes(body.results)) {
    if (node->op == graph::Op::Dot) {
      const DType dtype = node->inputs[0].dtype();
      const bool has_tensor_cores = traits.dialect == Dialect::Cuda && is_half(dtype) &&
                                    std::ranges::count(traits.library_dtypes, dtype) > 0;
      cycles += static_cast<double>(graph::DotAxes(*graph::key(node)).flops()) / kFlopsPerCycle /
                (has_tensor_cores ? kTensorCoreGain : 1) * registers_of(dtype);
      cycles += static_cast<double>(node->inputs[1].spec().bytes()) / kBytesPerCycle;
    } else if (!graph::is_view(node->op) && !node->inputs.empty()) {
      const Tensor& largest = node->op == graph::Op::Reduce ? node->inputs[0] : node;
      cycles += static_cast<double>(largest.size()) / kElementsPerCycle;
    }
  }
  return kLaunch * phases + cycles / traits.multiprocessors;
}

}  // namespace steppe::gpu
