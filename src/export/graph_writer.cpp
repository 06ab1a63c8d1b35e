#include "export/graph_writer.h"

#include "export/op_codes.h"
#include "graph/context.h"
#include "graph/prim.h"
#include "graph/primitive.h"
#include "graph/traverse.h"

namespace steppe::exporting {
namespace {

using graph::key;
using graph::Op;
namespace field = graph::field;

// Labels only help to explain, so one that the format cannot hold is left out.
void write_label(const std::string* label, Encoder& out) {
  out.name(label != nullptr && is_name(*label) ? std::string_view(*label) : "");
}

void write_fields(const OpCode& code, const graph::Attributes& fields, Encoder& out) {
  if (code.has(field::kDType)) out.dtype(fields.dtype);
  if (code.has(field::kBits)) out.integer(static_cast<std::int64_t>(fields.bits));
  if (code.has(field::kShape)) out.integers(fields.shape);
  if (code.has(field::kStart)) out.integers(fields.start);
  if (code.has(field::kStep)) out.integers(fields.step);
  if (code.has(field::kAxes)) out.integers(fields.axes);
  if (code.has(field::kAxis)) out.integer(fields.axis);
  if (code.has(field::kFold)) out.name(find_code(fields.fold)->name);
  if (code.has(field::kProduct | field::kIndexing)) out.integer(fields.batch);
  if (code.has(field::kProduct)) out.integer(fields.contracted);
  if (code.has(field::kIndexing)) {
    out.integer(fields.wrap_negative);
    write_label(fields.caller, out);
  }
  if (code.has(field::kSliding)) {
    out.integer(fields.sliding.axis);
    out.integers(fields.sliding.lengths);
    out.integers(fields.sliding.strides);
    out.integers(fields.sliding.dilations);
  }
  if (code.has(field::kLoop)) {
    out.integer(fields.scan.length);
    out.integer(fields.scan.carries);
  }
  if (code.has(field::kSequences)) {
    out.integer(fields.scan.reverse);
    out.integer(fields.scan.xs);
    out.integer(fields.scan.ys);
  }
  if (code.has(field::kIndex)) out.integer(fields.index);
  if (code.has(field::kCount)) out.integer(fields.count);
  if (code.has(field::kReverse)) out.integer(fields.reverse);
}

// From a custom gradient's operands and its results' cotangents to the leading operands'
// cotangents.
graph::Graph backward_of(const graph::Node& node) {
  const graph::InternalScope internal;
  graph::Graph body;
  for (const TensorSpec& spec : graph::joined(graph::specs_of(node.inputs), node.results))
    body.parameters.push_back(graph::parameter(spec));
  body.results = (*node.attributes.backward)(body.parameters);
  body.results.resize(node.attributes.index);
  for (std::size_t i = 0; i < body.results.size(); ++i) {
    if (!body.results[i]) body.results[i] = prim::full_like(body.parameters[i], 0);
  }
  return body;
}

const OpCode& code_of(const Tensor& node) {
  const graph::ScanLayout& loop = node->attributes.scan;
  const bool stacks = node->op == Op::While && (loop.reverse || loop.xs + loop.ys > 0);
  const OpCode* const code = stacks ? find_code(kStackingWhile) : find_code(node->op);
  const bool is_compiler_made = node->op == Op::Dot && node->attributes.dtype == DType::Float32;
  if (code == nullptr || is_compiler_made ||
      (code->operands != graph::kAnyNumber && code->operands != node->inputs.size())) {
    refuse("the format cannot hold this ", graph::primitive(node->op).name);
  }
  return *code;
}

}  // namespace

void write_graph(const graph::Graph& graph, Encoder& out) {
  // Values are numbered: the parameters, and then each op's results. For an op with several
  // results, `numbers` holds the number of the first.
  graph::NodeMap<std::size_t> numbers;
  std::size_t value_count = 0;
  for (const Tensor& parameter : graph.parameters) numbers.emplace(key(parameter), value_count++);
  Tensors ops;
  for (const Tensor& node : graph::sorted_nodes(graph.results)) {
    if (node->op == Op::Parameter) continue;
    if (node->op != Op::Result) {
      ops.push_back(node);
      numbers.emplace(key(node), value_count);
      value_count += graph::has_several_results(node->op) ? node->results.size() : 1;
    } else {
      numbers.emplace(key(node), numbers.at(key(node->inputs[0])) + node->attributes.index);
    }
  }

  const auto write_values = [&](const Tensors& values) {
    for (const Tensor& value : values) out.count(numbers.at(key(value)));
  };
  out.count(ops.size());
  for (const Tensor& node : ops) {
    const OpCode& code = code_of(node);
    out.name(code.name);
    write_label(node->label, out);
    if (code.operands == graph::kAnyNumber) out.count(node->inputs.size());
    write_values(node->inputs);
    write_fields(code, node->attributes, out);
    for (const auto& body : node->attributes.bodies) write_graph(*body, out);
    if (node->op == Op::CustomGradient) write_graph(backward_of(*key(node)), out);
  }
  out.count(graph.results.size());
  write_values(graph.results);
}

}  // namespace steppe::exporting
