#include "graph/trace_frame.h"

#include <unordered_set>

#include "graph/message.h"
#include "graph/state_lock.h"
#include "graph/traverse.h"
#include "steppe/function.h"

namespace steppe::graph {
namespace {

thread_local std::uint64_t variables_made = 0;

// Passes recurse into bodies, and their work grows with the square of the depth.
class NestingLevel {
 public:
  NestingLevel() {
    if (depth_ == kMaxDepth) {
      throw ValueError(
          message("functions, loops and branches are nested over ", kMaxDepth, " deep"));
    }
    ++depth_;
  }
  ~NestingLevel() { --depth_; }
  NestingLevel(const NestingLevel&) = delete;
  NestingLevel& operator=(const NestingLevel&) = delete;

 private:
  static constexpr int kMaxDepth = 64;
  static inline thread_local int depth_ = 0;
};

bool is_special_number(const Tensor& constant) {
  const auto value = known_fill(constant);
  return value == 0.0 || value == 1.0;
}

}  // namespace

TraceFrame::Access& TraceFrame::access(const Variable& variable) {
  const auto [found, is_new] = positions_.emplace(variable.state().get(), accesses_.size());
  if (is_new) {
    const Tensor initial = parameter(variable.spec());
    accesses_.push_back({variable, initial, initial});
  }
  return accesses_[found->second];
}

Tensor TraceFrame::read(const Variable& variable) { return access(variable).current; }

void TraceFrame::write(const Variable& variable, const Tensor& value) {
  Access& entry = access(variable);
  const InternalScope hidden_from_tapes;
  entry.current =
      is_float(value.dtype()) ? relink(entry.current, value) : record(Op::Identity, {value});
}

std::vector<Variable> TraceFrame::variables() const {
  std::vector<Variable> used;
  for (const Access& access : accesses_) used.push_back(access.variable);
  return used;
}

Tensors TraceFrame::initial_values() const {
  Tensors values;
  for (const Access& access : accesses_) values.push_back(access.initial);
  return values;
}

Tensor TraceFrame::relink(const Tensor& earlier, const Tensor& value) {
  static const auto pass_on = std::make_shared<const TensorFunction>(
      [](const Tensors& given) { return Tensors{given.back()}; });
  const InternalScope hidden_from_tapes;
  return record_results(Op::CustomGradient, {earlier, value}, {.index = 1, .backward = pass_on})[0];
}

void TraceFrame::note_new_variable() { ++variables_made; }

TracedBody trace_body(const TensorFunction& fn, const std::vector<TensorSpec>& arguments,
                      Numbers numbers) {
  const NestingLevel level;
  const std::uint64_t first_id = next_node_id();
  const std::uint64_t variables_before = variables_made;
  TraceFrame frame;
  const ContextScope scope({.frame = &frame});

  Tensors parameters;
  for (const TensorSpec& spec : arguments) parameters.push_back(parameter(spec));
  Tensors results = fn(parameters);
  for (const Tensor& result : results) {
    if (!result) throw ValueError("trace: the function returned an empty Tensor");
  }

  TracedBody body{.argument_count = arguments.size(),
                  .result_count = results.size(),
                  .made_variables = variables_made != variables_before};
  for (const TraceFrame::Access& access : frame.accesses_) {
    if (!access.current.is(access.initial)) {
      body.written.push_back(body.variables.size());
      results.push_back(access.current);
    }
    body.variables.push_back(access.variable);
    parameters.push_back(access.initial);
  }

  // The graph is a copy, since the nodes recorded so far may yet be evaluated by their holders.
  const StateLock lock;
  const InternalScope internal;
  Substitution copy;
  for (const Tensor& own : parameters) {
    body.graph.parameters.push_back(parameter(own.spec()));
    copy.bind(own, body.graph.parameters.back());
  }
  const auto is_boundary = [&](const Tensor& node) {
    return node->id < first_id || node->op == Op::Parameter || node->op == Op::Data ||
           (node->op == Op::Constant && numbers == Numbers::Capture && !is_special_number(node));
  };
  for (const Tensor& node : sorted_nodes(results, is_boundary)) {
    if (copy.has(node)) continue;
    if (is_boundary(node)) {
      body.captures.push_back(node);
      body.graph.parameters.push_back(parameter(node.spec()));
      copy.bind(node, body.graph.parameters.back());
    } else {
      copy.rebuild(node);
    }
  }
  body.graph.results = copy(results);
  return body;
}

}  // namespace steppe::graph

std::uintptr_t steppe::current_body() {
  const graph::TraceFrame* const frame = graph::context().frame;
  return frame == nullptr ? 0 : frame->id();
}
