#include "gpu/copies.h"

#include "compile/rewrite.h"
#include "lowering/destinations.h"

namespace steppe::gpu {
namespace {

using graph::key;
using graph::Op;
using lowering::is_join;

bool can_be_steered(Tensor value) {
  while (value->op == Op::Reshape || value->op == Op::Transpose) value = value->inputs[0];
  return !graph::is_view(value->op) && !value->inputs.empty();
}

bool can_overwrite(const Tensor& value) {
  const Op op = (value->op == Op::Result ? value->inputs[0] : value)->op;
  return graph::is_elementwise(op) || op == Op::Dot || op == Op::Scatter || op == Op::Cond;
}

bool stays(const graph::Graph& graph, std::size_t result, const Sink& sink) {
  return sink.overwrites() && graph.results[result].is(graph.parameters[sink.parameter]);
}

}  // namespace

graph::Graph with_copies(const graph::Graph& graph, const lowering::Sinks& sinks) {
  compile::Rewriter rewriter(graph);
  graph::NodeMap<Tensor> copies;
  std::vector<bool> is_copied;
  for (std::size_t i = 0; i < sinks.size(); ++i) {
    const Tensor& result = graph.results[i];
    const bool suits = sinks[i].overwrites() ? can_overwrite(result) : can_be_steered(result);
    is_copied.push_back(!suits && !stays(graph, i, sinks[i]));
    if (is_copied.back()) copies[key(result)];
  }
  for (const Tensor& node : rewriter.nodes()) {
    for (const Tensor& part : is_join(node) ? node->inputs : Tensors()) {
      if (!can_be_steered(part)) copies[key(part)];
    }
  }
  // A copy is recorded right after its source, so that it runs before anything overwrites the
  // source.
  const auto copy_if_wanted = [&](const Tensor& old, const Tensor& value) {
    if (const auto found = copies.find(key(old)); found != copies.end())
      found->second = graph::record(Op::Cast, {value}, {.dtype = value.dtype()});
    return value;
  };
  for (const Tensor& parameter : graph.parameters) copy_if_wanted(parameter, parameter);
  graph::Graph copied = rewriter.run([&](const Tensor& node) {
    Tensors inputs = rewriter(node->inputs);
    for (std::size_t i = 0; is_join(node) && i < inputs.size(); ++i) {
      if (!can_be_steered(node->inputs[i])) inputs[i] = copies.at(key(node->inputs[i]));
    }
    return copy_if_wanted(node, graph::record_like(node, std::move(inputs)));
  });
  for (std::size_t i = 0; i < sinks.size(); ++i) {
    if (is_copied[i]) copied.results[i] = copies.at(key(graph.results[i]));
  }
  return copied;
}

}  // namespace steppe::gpu
