#include "runtime/repeated_program.h"

#include <algorithm>

#include "compile/pack/pack_alike.h"
#include "graph/calls.h"
#include "graph/context.h"
#include "graph/traverse.h"
#include "runtime/evaluation.h"
#include "runtime/program_cache.h"
#include "steppe/config.h"

namespace steppe::runtime {
namespace {

// The values that `results` need, and that are worth computing ahead since they do not depend on
// `argument`. Views are free anyway, and reading a value far larger than the arrays that it comes
// from, such as a one-hot matrix, is slower than making it again.
Tensors invariants_of(const Tensors& results, const Tensor& argument) {
  constexpr std::int64_t kSmallBytes = std::int64_t{256} << 10;
  graph::NodeSet varying{graph::key(argument)};
  graph::NodeMap<std::int64_t> source_bytes;
  for (const Tensor& node : graph::sorted_nodes(results)) {
    std::int64_t largest = node->op == graph::Op::Data ? node.spec().bytes() : 0;
    for (const Tensor& input : node->inputs) {
      if (varying.contains(graph::key(input))) varying.insert(graph::key(node));
      largest = std::max(largest, source_bytes.at(graph::key(input)));
    }
    source_bytes.emplace(graph::key(node), largest);
  }
  const auto is_worth_keeping = [&](const Tensor& node) {
    return !varying.contains(graph::key(node)) && !node->inputs.empty() &&
           !graph::is_view(node->op) && !graph::has_several_results(node->op) &&
           node.spec().bytes() <= std::max(kSmallBytes, 2 * source_bytes.at(graph::key(node)));
  };
  Tensors found = graph::sorted_nodes(results, is_worth_keeping);
  std::erase_if(found, [&](const Tensor& node) { return !is_worth_keeping(node); });
  return found;
}

}  // namespace

std::pair<graph::Graph, Tensors> closed_over(const Tensor& argument, const Tensors& results) {
  const graph::InternalScope internal;
  Tensors fixed = graph::sorted_nodes(results);
  std::erase_if(fixed, [&](const Tensor& x) { return x->op != graph::Op::Data || x.is(argument); });
  const Tensors leaves = graph::joined(Tensors{argument}, fixed);
  const Tensors parameters = graph::parameters_like(leaves);
  const Tensors copies = graph::Substitution(leaves, parameters).rebuild_all(results);
  return {graph::inline_calls({parameters, copies}), fixed};
}

RepeatedProgram::RepeatedProgram(const graph::Graph& graph, const Tensors& fixed,
                                 const Device& device, std::string name)
    : name_(std::move(name)) {
  evaluate(fixed);
  const profiler::SubjectScope scope({.name = name_});
  // The graph is simplified first, so that no invariant is computed and kept that a rule would have
  // removed.
  compile::Program program{graph, std::vector<int>(graph.results.size(), compile::kNoParameter)};
  if (!config::reference_mode()) program = compile::run_passes(program, compile::common_passes());

  const graph::InternalScope internal;
  argument_ = graph::data(graph::Array::uninitialised(graph.parameters[0].spec()));
  Tensors results = graph::inline_graph(program.graph, graph::joined(Tensors{argument_}, fixed));
  program = {};
  if (!config::reference_mode()) results = compile::pack_with_tables(results);
  evaluate(invariants_of(results, argument_));

  const graph::StateLock lock;
  const CachedProgram cached =
      find_or_compile({graph::sorted_nodes(results), results, Tensors(results.size()), &device});
  executable_ = cached.executable;
  for (const Tensor& parameter : cached.parameters) parameters_.push_back(storage_of(parameter));
  const auto is_it = [&](const Tensor& parameter) { return parameter.is(argument_); };
  position_ = std::ranges::find_if(cached.parameters, is_it) - cached.parameters.begin();
  results_ = std::move(results);
}

std::pair<graph::Graph, Tensors> RepeatedProgram::simplified() const {
  return closed_over(argument_, results_);
}

RepeatedProgram::Runner::Runner(const RepeatedProgram& program)
    : program_(program), workspace_(program.executable_->workspace_bytes()) {
  for (const auto& storage : program.parameters_) addresses_.push_back(storage->data());
  addresses_.push_back(nullptr);
  if (is_profiling()) meter_.emplace(program.executable_, program.name_);
}

RepeatedProgram::Runner::~Runner() {
  if (runs_ > 0) count_runs(program_.executable_, runs_);
}

void RepeatedProgram::Runner::operator()(const void* argument,
                                         std::span<std::byte* const> results) {
  addresses_[program_.position_] = static_cast<const std::byte*>(argument);
  const auto run = [&](StepTimes times) {
    program_.executable_->run_in(workspace_.data(), {addresses_.data(), addresses_.size() - 1},
                                 results, times);
  };
  meter_ ? (*meter_)(run) : run({});
  ++runs_;
}

}  // namespace steppe::runtime
