#include "runtime/repeated_program.h"

#include <algorithm>
#include <cstring>

#include "compile/pack/pack_alike.h"
#include "graph/context.h"
#include "graph/traverse.h"
#include "runtime/evaluation.h"
#include "runtime/program_cache.h"
#include "steppe/config.h"

namespace steppe::runtime {
namespace {

// The values that `results` need, and that are worth computing ahead since they do not depend on
// `arguments`. Views are free anyway, and reading a value far larger than the arrays that it comes
// from, such as a one-hot matrix, is slower than making it again.
Tensors invariants_of(const Tensors& results, const Tensors& arguments) {
  constexpr std::int64_t kSmallBytes = std::int64_t{256} << 10;
  graph::NodeSet varying;
  for (const Tensor& argument : arguments) varying.insert(graph::key(argument));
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

RepeatedProgram::RepeatedProgram(const graph::Graph& graph, const Tensors& fixed,
                                 const Device& device, std::string name)
    : name_(std::move(name)) {
  evaluate(fixed);
  const profiler::SubjectScope scope({.name = name_});
  // Simplified first, so that no copy is kept of what a rule would remove.
  compile::Program program{graph, std::vector<int>(graph.results.size(), compile::kNoParameter)};
  if (!config::reference_mode()) program = compile::run_passes(program, compile::common_passes());

  const graph::InternalScope internal;
  argument_specs_ =
      graph::specs_of(graph::part_of(graph.parameters, 0, graph.parameters.size() - fixed.size()));
  result_specs_ = graph::specs_of(graph.results);
  Tensors arguments;
  for (const TensorSpec& spec : argument_specs_)
    arguments.push_back(graph::data(graph::Array::uninitialised(spec)));
  Tensors results = graph::inline_graph(program.graph, graph::joined(arguments, fixed));
  program = {};
  if (!config::reference_mode()) results = compile::pack_alike(results);
  evaluate(invariants_of(results, arguments));

  const graph::StateLock lock;
  const CachedProgram cached =
      find_or_compile({graph::sorted_nodes(results), results, Tensors(results.size()), &device});
  executable_ = cached.executable;
  for (const Tensor& parameter : cached.parameters) parameters_.push_back(storage_of(parameter));
  for (const Tensor& argument : arguments) {
    const auto is_it = [&](const Tensor& parameter) { return parameter.is(argument); };
    positions_.push_back(std::ranges::find_if(cached.parameters, is_it) -
                         cached.parameters.begin());
  }
}

RepeatedProgram::Runner::Runner(const RepeatedProgram& program)
    : program_(program),
      workspace_(program.executable_->is_on_host() ? program.executable_->workspace_bytes() : 0),
      parameters_(program.parameters_) {
  if (!program.executable_->is_on_host()) {
    argument_ = {std::make_shared<graph::Storage>(program.argument_specs_[0].bytes())};
    for (const TensorSpec& spec : program.result_specs_)
      results_.push_back(std::make_shared<graph::Storage>(spec.bytes()));
    return;
  }
  for (const auto& storage : program.parameters_) addresses_.push_back(storage->data());
  addresses_.push_back(nullptr);
  if (is_profiling()) meter_.emplace(program.executable_, program.name_);
}

RepeatedProgram::Runner::~Runner() {
  if (runs_ > 0) count_runs(program_.executable_, runs_);
}

void RepeatedProgram::Runner::operator()(const void* argument,
                                         std::span<std::byte* const> results) {
  if (!argument_.empty()) {
    std::memcpy(argument_[0]->data_to_overwrite(), argument, argument_[0]->bytes());
    queue(argument_, results_);
    finish();
    for (std::size_t i = 0; i < results.size(); ++i)
      std::memcpy(results[i], results_[i]->data(), results_[i]->bytes());
    return;
  }
  addresses_[program_.positions_[0]] = static_cast<const std::byte*>(argument);
  const auto run = [&](StepTimes times) {
    program_.executable_->run_in(workspace_.data(), {addresses_.data(), addresses_.size() - 1},
                                 results, times);
  };
  meter_ ? (*meter_)(run) : run({});
  ++runs_;
}

void RepeatedProgram::Runner::queue(const Storages& arguments, const Storages& results) {
  for (std::size_t i = 0; i < arguments.size(); ++i) {
    if (program_.positions_[i] < parameters_.size())
      parameters_[program_.positions_[i]] = arguments[i];
  }
  const profiler::SubjectScope scope(
      {.name = program_.name_, .is_traced = true, .is_repeated = true});
  launch(program_.executable_, parameters_, results, Errors::Later);
}

}  // namespace steppe::runtime
