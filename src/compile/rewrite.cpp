#include "compile/rewrite.h"

#include "compile/passes.h"
#include "graph/context.h"

namespace steppe::compile {

using graph::key;
using graph::Op;

Rewriter::Rewriter(const graph::Graph& graph)
    : graph_(graph),
      nodes_(graph::sorted_nodes(graph.results)),
      uses_(graph::count_uses(nodes_, graph.results)),
      copies_(graph.parameters, graph.parameters) {}

Tensor Rewriter::copy(const Tensor& node,
                      const std::function<graph::Graph(const graph::Graph&)>& pass) const {
  return graph::record_like(node, copies_(node->inputs), with_bodies(node, pass));
}

void Rewriter::replace_results(const Tensor& node, Tensors results) {
  replaced_[key(node)] = std::move(results);
}

graph::Graph Rewriter::run(const std::function<Tensor(const Tensor&)>& visit) {
  for (const Tensor& node : nodes_) {
    if (node->op == Op::Parameter) continue;
    const graph::LabelScope label(node->label);
    const bool is_replaced = node->op == Op::Result && replaced_.contains(key(node->inputs[0]));
    copies_.bind(
        node, is_replaced ? replaced_[key(node->inputs[0])][node->attributes.index] : visit(node));
  }
  return {graph_.parameters, copies_(graph_.results)};
}

}  // namespace steppe::compile
