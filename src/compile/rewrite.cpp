#include "compile/rewrite.h"

#include "compile/passes.h"
#include "graph/context.h"

namespace steppe::compile {

using graph::key;
using graph::Op;

Tensors Rewriter::operator()(const Tensors& nodes) const {
  Tensors counterparts;
  counterparts.reserve(nodes.size());
  for (const Tensor& node : nodes) counterparts.push_back((*this)(node));
  return counterparts;
}

// Nodes are ordered by id. So after the first change even an untouched node is recorded again, to
// keep its place in the order.
Tensor Rewriter::copy(const Tensor& node,
                      const std::function<graph::Graph(const graph::Graph&)>& pass) const {
  if (pass && !node->attributes.bodies.empty()) {
    graph::Attributes attributes = with_bodies(node, pass);
    if (attributes.bodies != node->attributes.bodies)
      return graph::record_like(node, (*this)(node->inputs), std::move(attributes));
  }
  return first_changed_ != kUnchanged ? graph::record_like(node, (*this)(node->inputs)) : node;
}

void Rewriter::replace_results(const Tensor& node, Tensors results) {
  replaced_[key(node)] = std::move(results);
}

graph::Graph Rewriter::run(const std::function<Tensor(const Tensor&)>& visit) {
  for (const Tensor& node : nodes()) {
    if (node->op == Op::Parameter) continue;
    const graph::LabelScope label(node->label);
    const bool is_replaced = node->op == Op::Result && replaced_.contains(key(node->inputs[0]));
    Tensor copy =
        is_replaced ? replaced_[key(node->inputs[0])][node->attributes.index] : visit(node);
    if (first_changed_ == kUnchanged) {
      if (copy.is(node)) continue;
      first_changed_ = node->id;
      copies_.reserve(nodes().size());
    }
    copies_.bind(node, std::move(copy));
  }
  return {listing_->graph().parameters, (*this)(listing_->graph().results)};
}

}  // namespace steppe::compile
