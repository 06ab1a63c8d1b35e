#include "compile/rewrite.h"

#include <algorithm>

#include "compile/passes.h"
#include "graph/context.h"

namespace steppe::compile {

using graph::key;
using graph::Op;

bool is_same(const graph::Graph& a, const graph::Graph& b) {
  return std::ranges::equal(a.results, b.results, &Tensor::is) &&
         std::ranges::equal(a.parameters, b.parameters, &Tensor::is);
}

Rewriter::Rewriter(const graph::Graph& graph)
    : graph_(graph), nodes_(graph::sorted_nodes(graph.results)) {
  copies_.reserve(nodes_.size() + graph.parameters.size());
  for (const Tensor& parameter : graph.parameters) copies_.bind(parameter, parameter);
}

int Rewriter::uses(const Tensor& node) const {
  if (uses_.empty()) uses_ = graph::count_uses(nodes_, graph_.results);
  return uses_.at(key(node));
}

// After a change even an untouched node is recorded again, which keeps the order.
Tensor Rewriter::copy(const Tensor& node,
                      const std::function<graph::Graph(const graph::Graph&)>& pass) const {
  if (pass && !node->attributes.bodies.empty()) {
    graph::Attributes attributes = with_bodies(node, pass);
    if (attributes.bodies != node->attributes.bodies)
      return graph::record_like(node, copies_(node->inputs), std::move(attributes));
  }
  return has_changed_ ? graph::record_like(node, copies_(node->inputs)) : node;
}

void Rewriter::replace_results(const Tensor& node, Tensors results) {
  replaced_[key(node)] = std::move(results);
}

graph::Graph Rewriter::run(const std::function<Tensor(const Tensor&)>& visit) {
  for (const Tensor& node : nodes_) {
    if (node->op == Op::Parameter) continue;
    const graph::LabelScope label(node->label);
    const bool is_replaced = node->op == Op::Result && replaced_.contains(key(node->inputs[0]));
    Tensor copy =
        is_replaced ? replaced_[key(node->inputs[0])][node->attributes.index] : visit(node);
    has_changed_ = has_changed_ || !copy.is(node);
    copies_.bind(node, std::move(copy));
  }
  return {graph_.parameters, copies_(graph_.results)};
}

}  // namespace steppe::compile
