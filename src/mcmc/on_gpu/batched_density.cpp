#include "mcmc/on_gpu/batched_density.h"

#include <algorithm>

#include "compile/passes.h"
#include "gpu/gpu_device.h"
#include "graph/context.h"
#include "graph/traverse.h"
#include "graph/vectorize.h"
#include "mcmc/metric_window.h"
#include "mcmc/on_gpu/course.h"
#include "runtime/evaluation.h"
#include "runtime/memory_limit.h"

namespace steppe::mcmc {
namespace {

constexpr const char* kBatchName = "the log density of all chains";

// The indices and sort orders of Scatters that do not depend on `positions`. The GPU's passes add
// those, and they need computing only once.
Tensors fixed_sorts(const Tensors& results, const Tensor& positions) {
  graph::NodeSet varying{graph::key(positions)};
  const auto varies = [&](const Tensor& node) { return varying.contains(graph::key(node)); };
  Tensors found;
  for (const Tensor& node : graph::sorted_nodes(results)) {
    if (std::ranges::any_of(node->inputs, varies) || node->op == graph::Op::Scatter)
      varying.insert(graph::key(node));
    if (node->op != graph::Op::Scatter) continue;
    for (std::size_t i = 1; i < node->inputs.size(); i += 2) {
      if (!varies(node->inputs[i])) found.push_back(node->inputs[i]);
    }
  }
  return found;
}

}  // namespace

graph::Graph for_all_chains(const graph::Graph& one, std::int64_t chains) {
  Tensors parameters = graph::parameters_like(one.parameters);
  parameters[0] = graph::parameter({DType::Float64, {chains, parameters[0].size()}});
  return {parameters, graph::vectorize_in_lockstep(one, parameters, 1)};
}

BatchedDensity::BatchedDensity(const Target& target, const Options& options, std::int64_t chains,
                               const runtime::Device& device)
    : context_(*gpu::context_of(device)), seats_(chains) {
  const runtime::profiler::SubjectScope scope({.name = kBatchName});
  const ProfileSpan span(steppe::Phase::Compiling, kBatchName);
  const std::int64_t vector = target.size() * std::int64_t{sizeof(double)};
  const std::int64_t trees =
      vector * (rules::kFrontVectors + levels_for(options) * rules::kLevelVectors);
  const std::int64_t metric = vector * (1 + most_directions(options.metric, target.size()));
  const std::int64_t log = kFewestLogRows * (2 * vector + std::int64_t{sizeof(rules::Statistics)});
  const std::int64_t limit = runtime::memory_limit_on(device);
  // A quarter is left for whatever else the GPU holds.
  const std::int64_t budget = std::min(limit, device.memory_bytes() / 4 * 3);
  // Halves the number of chains until they fit. With one chain left, it tries plans that are slower
  // but need less memory.
  for (int memory_pressure = 0;; seats_ > 1 ? seats_ = (seats_ + 1) / 2 : ++memory_pressure) {
    const bool is_last = seats_ == 1 && memory_pressure == compile::kMaxMemoryPressure;
    if (seats_ > 1 && seats_ * std::max(trees, metric) > context_.traits().largest_buffer) continue;
    try {
      const compile::Program program = compile(target, device, memory_pressure);
      const std::int64_t need = runtime::memory_need(program, *executable_);
      const std::int64_t spare = budget - need - seats_ * (trees + metric + log);
      most_log_bytes_ = seats_ * log + std::max<std::int64_t>(spare, 0);
      if (seats_ > 1 ? spare >= 0 : need <= limit) return;
      if (is_last) runtime::refuse_for_memory(program, *executable_, device, limit);
    } catch (const MemoryError&) {
      if (is_last) throw;
    }
  }
}

compile::Program BatchedDensity::compile(const Target& target, const runtime::Device& device,
                                         int memory_pressure) {
  const graph::InternalScope internal;
  auto [one, fixed] = target.density().simplified();
  compile::Program program{for_all_chains(one, seats_),
                           std::vector<int>(one.results.size(), compile::kNoParameter)};
  program = compile::run_passes(compile::run_passes(program, compile::common_passes()),
                                device.passes(memory_pressure));

  const Tensor positions =
      graph::data(graph::Array::uninitialised(program.graph.parameters[0].spec()));
  const Tensors results =
      graph::inline_graph(program.graph, graph::joined(Tensors{positions}, fixed));
  evaluate(fixed_sorts(results, positions));
  std::tie(program.graph, fixed) = runtime::closed_over(positions, results);
  executable_ = device.load(program);
  fixed_.clear();
  for (const Tensor& value : fixed) fixed_.push_back(runtime::storage_of(value));
  return program;
}

void BatchedDensity::queue(const std::shared_ptr<graph::Storage>& positions,
                           const runtime::Storages& results) const {
  const runtime::profiler::SubjectScope scope(
      {.name = kBatchName, .is_traced = true, .is_repeated = true});
  runtime::launch(executable_, graph::joined(runtime::Storages{positions}, fixed_), results,
                  runtime::Errors::Later);
}

}  // namespace steppe::mcmc
