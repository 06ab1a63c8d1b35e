// Rematerialisation on request: a custom gradient that runs its function again instead of keeping
// its values.
#include "autodiff/backprop.h"
#include "graph/trace_frame.h"
#include "graph/traverse.h"
#include "steppe/tape.h"

namespace steppe {

Tensors remat(const std::function<Tensors()>& fn) {
  const graph::TracedBody body =
      graph::trace_body([&](const Tensors&) { return fn(); }, {}, graph::Numbers::Inline);
  Tensors operands;
  for (const Variable& variable : body.variables) operands.push_back(variable.value());
  operands = graph::joined(operands, body.captures);

  Tensors detached;
  for (const Tensor& operand : operands) detached.push_back(stop_gradient(operand));
  const Tensors outputs = graph::inline_graph(body.graph, detached);
  for (std::size_t i = 0; i < body.written.size(); ++i) {
    body.variables[body.written[i]].assign(outputs[body.result_count + i]);
  }

  const graph::Graph results{body.graph.parameters,
                             graph::part_of(body.graph.results, 0, body.result_count)};
  const auto backward = [results](const Tensors& given) {
    // The barriers keep the compiler from finding that this has been computed before.
    Tensors fresh;
    std::vector<autodiff::Source> sources;
    for (std::size_t i = 0; i < results.parameters.size(); ++i) {
      fresh.push_back(graph::record(graph::Op::Reshape, {given[i]},
                                    {.shape = given[i].shape(), .barrier = true}));
      sources.push_back(is_float(given[i].dtype()) ? autodiff::Source{fresh[i]->id}
                                                   : autodiff::Source{});
    }
    const Tensors again = graph::inline_graph(results, fresh);
    const auto is_given = [&](const Tensor& node) {
      return fresh.empty() || node->id <= fresh.back()->id;
    };
    std::vector<autodiff::Recorded> ops;
    for (const Tensor& node : graph::sorted_nodes(again, is_given)) {
      if (!is_given(node) && autodiff::carries_gradient(node))
        ops.push_back({node->op, node, node->inputs});
    }
    return autodiff::backpropagate(ops, again, graph::part_of(given, given.size() - again.size()),
                                   sources);
  };
  return graph::record_results(
      graph::Op::CustomGradient,
      graph::joined(operands, graph::part_of(outputs, 0, body.result_count)),
      {.index = static_cast<int>(operands.size()),
       .backward = std::make_shared<const TensorFunction>(backward)});
}

}  // namespace steppe
