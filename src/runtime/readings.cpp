#include "runtime/readings.h"

#include <algorithm>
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

// Whether every program computes the same bits for the value. Floats that are only moved or
// compared are the same however a program is fused.
bool is_free_of_rounding(const Tensor& value) {
  using graph::Op;
  const auto is_known = [](const Tensor& node) { return !node.is_symbolic(); };
  const graph::StateLock lock;
  return std::ranges::all_of(graph::sorted_nodes({value}, is_known), [&](const Tensor& node) {
    const Op op = node->op;
    if (is_known(node) || node->inputs.empty() || graph::is_view(op)) return true;
    if (graph::has_several_results(op)) return op == Op::CustomGradient;
    return !is_float(node.dtype()) || op == Op::Result || op == Op::Cast || op == Op::Abs ||
           op == Op::Neg || op == Op::Select || op == Op::Concat || op == Op::Gather;
  });
}

}  // namespace

Readings::Readings(Tensors parameters, Tensors arguments, std::vector<Reading> known,
                   LengthChooser choose_length)
    : parameters_(std::move(parameters)),
      arguments_(std::move(arguments)),
      readings_(std::move(known)),
      choose_length_(std::move(choose_length)),
      first_id_(graph::next_node_id()),
      body_(current_body()),
      outer_(std::exchange(current_readings, this)) {}

Readings::~Readings() { current_readings = outer_; }

bool Readings::has_room() const {
  // Each probe starts from the arguments again, so a loop that reads in every iteration would take
  // quadratic time. The limit is an estimate.
  constexpr std::size_t kMostReadings = 8;
  return current_body() == body_ && count_ < kMostReadings;
}

bool Readings::is_outside(const Tensor& node) const {
  return node->op == graph::Op::Data || (node->id < first_id_ && !node.is_symbolic());
}

Trace Readings::probe_for(const Tensor& value) const {
  const graph::TraceFrame& frame = *graph::context().frame;
  const auto copy = [&](const Tensors& given) {
    graph::Substitution copies(parameters_, given);
    const std::vector<Variable> variables = frame.variables();
    const Tensors initial = frame.initial_values();
    graph::NodeMap<std::size_t> positions;
    for (std::size_t i = 0; i < initial.size(); ++i) positions[graph::key(initial[i])] = i;
    const auto is_captured = [&](const Tensor& node) { return is_outside(node); };
    const graph::StateLock lock;
    for (const Tensor& node : graph::sorted_nodes({value}, is_captured)) {
      if (copies.has(node)) continue;
      if (node->op == graph::Op::Iota && std::ranges::count(padded_lengths_, node.size()) > 0)
        throw TraceError("a value that is read depends on padding");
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

std::int64_t Readings::next_value(const Tensor& value) {
  if (count_ == readings_.size()) {
    const Trace probe = probe_for(value);
    const InitScope outside;
    readings_.push_back({probe, read_probe(probe, arguments_)});
  }
  return readings_[count_++].value;
}

void Readings::read(const Tensor& value) {
  const std::int64_t found = next_value(value);
  const graph::InternalScope internal;
  const Tensor number = Tensor::scalar(found, value.dtype());
  const graph::StateLock lock;
  value->settle(storage_of(number));
  value->symbolic = false;
}

std::int64_t Readings::read_length(const Tensor& count) {
  graph::Encoding formula;
  graph::NodeMap<std::int64_t> numbers;
  graph::StateLock lock;
  for (const Tensor& node :
       graph::sorted_nodes({count}, [&](const Tensor& x) { return is_outside(x); })) {
    numbers.emplace(graph::key(node), numbers.size());
    if (is_outside(node) || node->op == graph::Op::Parameter) {
      formula.insert(formula.end(), {-1, static_cast<std::int64_t>(node->id)});
      continue;
    }
    graph::encode_op(node->op, node->attributes, formula);
    for (const Tensor& input : node->inputs) formula.push_back(numbers.at(graph::key(input)));
  }
  lock.release();
  if (const auto found = lengths_.find(formula); found != lengths_.end()) return found->second;
  const std::int64_t value = next_value(count);
  const std::int64_t length = choose_length_(count_ - 1, value, is_free_of_rounding(count));
  if (length != value) padded_lengths_.push_back(length);
  return lengths_[formula] = length;
}

std::vector<Reading> Readings::made() const { return graph::part_of(readings_, 0, count_); }

std::int64_t read_probe(const Trace& probe, const Tensors& arguments) {
  return probe.replay().run_or_record(arguments)[0].item<std::int64_t>();
}

}  // namespace runtime

bool graph::can_read_in_trace() {
  return runtime::current_readings != nullptr && runtime::current_readings->has_room();
}

bool graph::can_read_shape_in_trace(const Tensor& source) {
  return can_read_in_trace() && runtime::is_free_of_rounding(source);
}

std::int64_t graph::read_length_in_trace(const Tensor& count) {
  return runtime::current_readings->read_length(count);
}

void graph::read_in_trace(const Tensor& value) {
  if (can_read_in_trace() && value.size() == 1 && !is_float(value.dtype()))
    runtime::current_readings->read(value);
}

}  // namespace steppe
