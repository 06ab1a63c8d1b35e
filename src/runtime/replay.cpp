#include "runtime/replay.h"

#include <algorithm>

#include "graph/context.h"
#include "graph/effects.h"
#include "graph/packed_graph.h"
#include "graph/pending.h"
#include "graph/transaction.h"
#include "graph/traverse.h"
#include "runtime/evaluation.h"
#include "runtime/profiler/hooks.h"

namespace steppe::runtime {
namespace {

graph::TracedBody trace_named(const TensorFunction& fn, const std::vector<TensorSpec>& arguments,
                              const std::string& name) {
  const ProfileSpan span(Phase::Tracing, name);
  return graph::trace_body(fn, arguments, graph::Numbers::Inline);
}

// A Maker that keeps the graph packed. It has no executable of its own, so the graph is compiled in
// the usual way.
Replay::Maker keeper_of(const graph::Graph& graph) {
  const auto packed = std::make_shared<const graph::PackedGraph>(graph);
  return {.graph = [packed] { return packed->unpack(); },
          .fingerprint = [packed] { return packed->fingerprint(); }};
}

// All that an executable depends on.
struct Recipe {
  std::string fingerprint;
  std::size_t arguments = 0;
  std::vector<std::size_t> written;
  const Device* device = nullptr;
  std::uint64_t settings = 0;

  bool operator==(const Recipe&) const = default;
};

}  // namespace

Replay::Replay(const TensorFunction& fn, std::vector<TensorSpec> arguments, std::string name)
    : name_(std::move(name)),
      arguments_(std::move(arguments)),
      body_(trace_named(fn, arguments_, name_)),
      maker_(keeper_of(body_.graph)),
      results_(graph::specs_of(graph::part_of(body_.graph.results, 0, body_.result_count))) {
  nodes_ = graph::sorted_nodes(body_.graph.results).size();
  body_.graph = {};
  count_trace();
}

Replay::Replay(const Replay& other, const graph::Graph& graph)
    : name_(other.name_),
      arguments_(graph::specs_of(graph::part_of(graph.parameters, 0, other.arguments_.size()))),
      body_(other.body_),
      maker_(keeper_of(graph)),
      results_(other.results_),
      nodes_(other.nodes_) {}

Replay::Replay(const Replay& other, std::vector<TensorSpec> arguments,
               std::vector<TensorSpec> results, Tensors captures, Maker maker)
    : name_(other.name_),
      arguments_(std::move(arguments)),
      body_(other.body_),
      maker_(std::move(maker)),
      results_(std::move(results)),
      nodes_(other.nodes_) {
  body_.captures = std::move(captures);
}

bool Replay::is_too_long() const { return nodes_ > kMaxProgramNodes; }

bool Replay::has_effects() const {
  return std::ranges::any_of(
      body_.written, [&](std::size_t i) { return body_.variables[i].is(graph::effect_token()); });
}

Tensors Replay::record(const Tensors& arguments) {
  const graph::OutlinedGraph& outlined = [&]() -> const graph::OutlinedGraph& {
    const graph::StateLock lock;
    if (!unpacked_) unpacked_.emplace(maker_.graph(), body_.result_count);
    return *unpacked_;
  }();
  Tensors operands = arguments;
  for (const Variable& variable : body_.variables) operands.push_back(variable.value());
  const Tensors outputs = outlined.record(graph::joined(operands, body_.captures));
  atomically([&] {
    for (std::size_t i = 0; i < body_.written.size(); ++i) {
      body_.variables[body_.written[i]].assign(outputs[body_.result_count + i]);
    }
  });
  return graph::part_of(outputs, 0, body_.result_count);
}

Tensors Replay::run_on(const Tensors& arguments) {
  graph::flush(arguments);
  Buffers buffers;
  for (const Tensor& argument : arguments) buffers.arguments.push_back(storage_of(argument));
  run(buffers);
  return results_as_tensors(buffers);
}

Tensors Replay::run_or_record(const Tensors& arguments) {
  // Up to this size, the values stored between two programs stay in a core's cache. It is an
  // estimate, from the size of L2.
  constexpr double kMostStoredBytes = 1 << 20;
  double stored = graph::pending_bytes();
  for (const TensorSpec& result : results_) stored += static_cast<double>(result.bytes());
  const graph::Context& context = graph::context();
  if (context.is_top_level() && context.transaction == nullptr && !graph::is_gradient_expected() &&
      stored <= kMostStoredBytes && !is_too_long()) {
    try {
      return run_on(arguments);
    } catch (const IndexError&) {
      if (has_effects()) throw;
    } catch (const MemoryError&) {
      if (has_effects()) throw;
    }
  }
  return record(arguments);
}

compile::Program Replay::program() const {
  compile::Program program{maker_.graph(),
                           std::vector<int>(body_.result_count, compile::kNoParameter)};
  for (const std::size_t variable : body_.written) {
    program.updates.push_back(static_cast<int>(body_.argument_count + variable));
  }
  return program;
}

profiler::Subject Replay::subject() const {
  return {name_, arguments_, /*is_traced=*/true, /*assigns=*/!body_.written.empty()};
}

// A function that made variables is traced a second time, and usually gives the same graph. So the
// first trace's executable is kept for that second trace.
std::shared_ptr<const Executable> Replay::compiled_for(const Device& device) const {
  if (maker_.executable) return maker_.executable(device);
  static auto* const first_call = new std::pair<Recipe, std::shared_ptr<const Executable>>;
  const auto recipe = [&] {
    return Recipe{maker_.fingerprint(), body_.argument_count, body_.written, &device,
                  settings_version()};
  };
  const bool is_known = maker_.fingerprint != nullptr;
  if (is_known && !made_variables() && first_call->second && first_call->first == recipe())
    return std::exchange(*first_call, {}).second;
  auto compiled = compile_program([this] { return program(); }, device);
  if (is_known && made_variables()) *first_call = {recipe(), compiled};
  return compiled;
}

std::shared_ptr<const Executable> Replay::executable() {
  const graph::StateLock lock;
  const Device& device = current_device();
  if (device_ != &device || settings_ != settings_version()) {
    // The version is kept only once compiling has succeeded.
    const std::uint64_t version = settings_version();
    const profiler::SubjectScope scope(subject());
    executable_ = compiled_for(device);
    device_ = &device;
    settings_ = version;
  }
  return executable_;
}

void Replay::bind(Buffers& buffers) const {
  const auto allocate = [](const TensorSpec& spec) {
    return std::make_shared<graph::Storage>(spec.bytes());
  };
  buffers.all_parameters.clear();
  buffers.all_results.clear();
  buffers.new_values.clear();
  buffers.results.resize(body_.result_count);
  for (std::size_t i = 0; i < body_.result_count; ++i) {
    if (!graph::is_unshared(buffers.results[i])) {
      buffers.results[i] = allocate(results_[i]);
      if (is_profiling()) profiler::charge_result(*buffers.results[i], nullptr, results_[i]);
    }
    buffers.all_results.push_back(buffers.results[i]);
  }
  for (const std::size_t variable : body_.written) {
    // A variable is updated in place unless something holds its old value.
    graph::VariableState& state = *body_.variables[variable].state();
    if (graph::is_unshared(state.stored.node()) && graph::is_unshared(state.stored->storage)) {
      buffers.new_values.push_back({&state, state.stored});
    } else {
      const graph::InternalScope internal;
      buffers.new_values.push_back({&state, graph::data({state.spec, allocate(state.spec)})});
    }
    buffers.all_results.push_back(buffers.new_values.back().value->storage);
  }
  buffers.all_parameters = buffers.arguments;
  for (const Variable& variable : body_.variables) {
    buffers.all_parameters.push_back(variable.state()->stored->storage);
  }
  for (const Tensor& capture : body_.captures)
    buffers.all_parameters.push_back(storage_of(capture));
}

void Replay::run(Buffers& buffers, Errors errors) {
  try {
    run_within_memory(buffers, errors);
  } catch (...) {
    if (has_effects()) graph::show_prints_before_failure();
    throw;
  }
  graph::show_prints();
}

void Replay::run_within_memory(Buffers& buffers, Errors errors) {
  graph::StateLock lock;
  if (!captures_evaluated_ || graph::has_pending()) graph::flush(body_.captures);
  captures_evaluated_ = true;
  const std::uint64_t version = settings_version();
  try {
    run_as_planned(buffers, errors, lock);
  } catch (const MemoryError&) {
    // A card that finds less free memory than was planned for invalidates all programs. Then the
    // step is planned and tried once more.
    if (settings_version() == version) throw;
    lock.acquire();
    run_as_planned(buffers, errors, lock);
  }
}

void Replay::run_as_planned(Buffers& buffers, Errors errors, graph::StateLock& lock) {
  const std::shared_ptr<const Executable> program = executable();
  graph::claim_for_step(body_.variables, !body_.written.empty());
  if (graph::Transaction* transaction = graph::context().transaction) {
    for (const std::size_t i : body_.written) transaction->before_step(body_.variables[i].state());
  }
  const profiler::SubjectScope scope(subject());
  bind(buffers);
  const auto finish = [&] {
    graph::Update update(buffers.new_values);
    lock.release();
    launch(program, buffers.all_parameters, buffers.all_results, errors);
    buffers.all_parameters.clear();
    buffers.all_results.clear();
    update.commit();
  };
  graph::run_unlocked(std::cref(finish));
}

Tensors Replay::results_as_tensors(const Buffers& buffers) const {
  const graph::InternalScope internal;
  Tensors results;
  for (std::size_t i = 0; i < buffers.results.size(); ++i) {
    results.push_back(graph::data({results_[i], buffers.results[i]}));
  }
  return results;
}

}  // namespace steppe::runtime
