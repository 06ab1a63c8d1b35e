#include "runtime/readings.h"

#include <utility>

#include "graph/read_in_trace.h"
#include "graph/trace_frame.h"
#include "graph/traverse.h"
#include "runtime/evaluation.h"
#include "runtime/replay.h"

namespace steppe {
namespace runtime {
namespace {

thread_local Readings* current_readings = nullptr;

}  // namespace

Readings::Readings(Tensors parameters, Tensors arguments, std::vector<Reading> known)
    : parameters_(std::move(parameters)),
      arguments_(std::move(arguments)),
      readings_(std::move(known)),
      first_id_(graph::next_node_id()),
      body_(current_body()),
      outer_(std::exchange(current_readings, this)) {}

Readings::~Readings() { current_readings = outer_; }

bool Readings::has_room() const {
  // Each probe starts from the arguments again, so a loop that reads in every turn is quadratic.
  constexpr std::size_t kMostReadings = 8;
  return current_body() == body_ && count_ < kMostReadings;
}

Trace Readings::probe_for(const Tensor& value) const {
  const graph::TraceFrame& frame = *graph::context().frame;
  const auto copy = [&](const Tensors& given) {
    graph::Substitution copies(parameters_, given);
    const std::vector<Variable> variables = frame.variables();
    const Tensors initial = frame.initial_values();
    graph::NodeMap<std::size_t> positions;
    for (std::size_t i = 0; i < initial.size(); ++i) positions[graph::key(initial[i])] = i;
    const auto is_outside = [&](const Tensor& node) {
      return node->op == graph::Op::Data || (node->id < first_id_ && !node.is_symbolic());
    };
    const graph::StateLock lock;
    for (const Tensor& node : graph::sorted_nodes({value}, is_outside)) {
      if (copies.has(node)) continue;
      if (is_outside(node)) {
        copies.bind(node, node);
      } else if (node->op != graph::Op::Parameter) {
        copies.rebuild(node);
      } else if (const auto found = positions.find(graph::key(node)); found != positions.end()) {
        copies.bind(node, variables[found->second].value());
      } else {
        throw TraceError("a value that is read depends on a placeholder, or on another trace");
      }
    }
    return Tensors{copies(value)};
  };
  return {copy, graph::specs_of(parameters_), "a value that is read"};
}

void Readings::read(const Tensor& value) {
  if (count_ == readings_.size()) {
    const Trace probe = probe_for(value);
    const InitScope outside;
    readings_.push_back({probe, read_probe(probe, arguments_)});
  }
  const graph::InternalScope internal;
  const Tensor number = Tensor::scalar(readings_[count_++].value, value.dtype());
  const graph::StateLock lock;
  value->settle(storage_of(number));
  value->symbolic = false;
}

std::vector<Reading> Readings::made() const { return graph::part_of(readings_, 0, count_); }

std::int64_t read_probe(const Trace& probe, const Tensors& arguments) {
  return probe.replay().run_or_record(arguments)[0].item<std::int64_t>();
}

}  // namespace runtime

bool graph::can_read_in_trace() {
  return runtime::current_readings != nullptr && runtime::current_readings->has_room();
}

void graph::read_in_trace(const Tensor& value) {
  if (can_read_in_trace() && value.size() == 1 && !is_float(value.dtype()))
    runtime::current_readings->read(value);
}

}  // namespace steppe
