#include "mcmc/on_gpu/choice.h"

#include <algorithm>
#include <cmath>

#include "gpu/gpu_device.h"
#include "gpu/regions.h"
#include "graph/context.h"
#include "graph/primitives/dot.h"
#include "mcmc/on_gpu/batched_density.h"
#include "mcmc/scheduler.h"
#include "steppe/config.h"

namespace steppe::mcmc {
namespace {

// The time of one evaluation and its share of a step, on one core. Fitted to six models of bench/
// on an AMD EPYC, from 0.7 us to 1 ms, none of which was faster than this.
double host_seconds(const Target& target) {
  const runtime::Work work = target.density().work();
  return 0.5e-6 + static_cast<double>(work.product_flops) / 80e9 +
         static_cast<double>(work.elements) * 0.15e-9 + static_cast<double>(work.bytes) / 90e9 +
         static_cast<double>(target.size()) * 0.7e-9;
}

// Estimates a GPU's time from data sheets. It errs on the slow side, as if every op stored its
// result.
class GpuCost {
 public:
  explicit GpuCost(const gpu::Traits& traits) : traits_(traits) {
    // The compute capabilities of data-centre GPUs. The others have two float64 lanes in a
    // multiprocessor, and slower memory.
    constexpr int kDataCentre[] = {60, 70, 80, 90, 100};
    const bool is_data_centre = std::ranges::count(kDataCentre, traits.architecture) > 0;
    bytes_a_second_ = traits.multiprocessors * (is_data_centre ? 10e9 : 4e9);
    flops_a_second_ = traits.multiprocessors * (is_data_centre ? 60e9 : 4e9);
  }

  double of_passes(double bytes) const { return bytes / bytes_a_second_; }

  // Infinite if the host computes any part of the graph, since every tick would then wait for it.
  double of(const graph::Graph& graph, double seconds_of_an_op = 1.5e-6) const {
    double seconds = 0;
    for (const Tensor& node : graph::sorted_nodes(graph.results)) {
      const graph::Op op = node->op;
      if (op == graph::Op::While || gpu::runs_on_host(node, traits_)) return INFINITY;
      if (graph::has_several_results(op)) {
        const bool is_loop = op == graph::Op::Scan;
        for (const auto& body : node->attributes.bodies) {
          seconds += of(*body, is_loop ? kOfAnOpInALoop : seconds_of_an_op) *
                     static_cast<double>(std::max<std::int64_t>(1, node->attributes.scan.length));
        }
      } else if (!graph::is_view(op) && op != graph::Op::Result && !node->inputs.empty()) {
        seconds += seconds_of_an_op + of_work(node);
      }
    }
    return seconds;
  }

 private:
  static constexpr double kOfAnOpInALoop = 0.5e-6;

  double of_work(const Tensor& node) const {
    constexpr double kFlopsOfAnElement = 8;
    double bytes = static_cast<double>(node.spec().bytes());
    double flops = kFlopsOfAnElement * static_cast<double>(node.size());
    if (node->op == graph::Op::Dot)
      flops = static_cast<double>(graph::DotAxes(*node.node()).flops());
    if (graph::is_on_matrices(node->op)) {
      // A decomposition or solver passes over its matrices once for each row.
      const auto rows = static_cast<double>(node->inputs[0].shape().back());
      return rows * (kOfAnOpInALoop + of_passes(bytes));
    }
    if (!graph::is_elementwise(node->op)) {
      for (const Tensor& input : node->inputs) bytes += static_cast<double>(input.spec().bytes());
    }
    return std::max(of_passes(bytes), flops / flops_a_second_);
  }

  const gpu::Traits& traits_;
  double bytes_a_second_, flops_a_second_;
};

}  // namespace

bool can_run_chains(const runtime::Device& device) {
  const gpu::DeviceContext* const context = gpu::context_of(device);
  return context != nullptr && context->traits().has_float64 && !config::reference_mode();
}

double usual_evaluations(const Options& options) {
  if (options.kernel == Kernel::RandomWalk) return 1;
  const double of_nuts = std::exp2(std::min(3, options.max_tree_depth)) - 1;
  return (options.integrator == Integrator::TwoStage ? 2 : 1) *
         (options.kernel == Kernel::Hmc ? options.steps : of_nuts);
}

bool is_faster_on_gpu(const Target& target, const Options& options, std::int64_t chains,
                      const runtime::Device& device) {
  // Estimates, in order: the time to compile the kernels, the time of a tick's own launches, a
  // tick's passes over the chains' vectors, and a factor for the ticks in which finished chains
  // wait for the slowest.
  constexpr double kSetUpSeconds = 3, kTickSeconds = 30e-6, kPasses = 40, kIdling = 2;
  // The choice of device changes the draws, so it must not depend on how many are asked for. Their
  // number is assumed to equal that of the warm-up.
  constexpr double kFewestIterations = 200;
  const double ticks = usual_evaluations(options) *
                       std::max(2 * static_cast<double>(options.warmup), kFewestIterations);
  const int cores = workers_for(target, static_cast<int>(chains)) * target.threads();
  const double on_host = ticks * host_seconds(target) * static_cast<double>(chains) / cores;
  if (on_host < kSetUpSeconds) return false;

  const graph::InternalScope internal;
  const GpuCost cost(gpu::context_of(device)->traits());
  const double vectors = static_cast<double>(chains * target.size()) * sizeof(double);
  const double tick = kTickSeconds + cost.of_passes(kPasses * vectors) +
                      cost.of(for_all_chains(target.density().simplified().first, chains));
  return kSetUpSeconds + kIdling * ticks * tick < on_host;
}

}  // namespace steppe::mcmc
