#include "compile/quantised/nesting.h"

#include <algorithm>

#include "compile/rewrite.h"

namespace steppe::compile {
namespace {

std::size_t position_among(const Tensors& values, const Tensor& value, std::size_t first) {
  while (first < values.size() && !values[first].is(value)) ++first;
  return first;
}

}  // namespace

Nested Nested::outermost() const {
  Nested value = *this;
  while (value.tensor->op == graph::Op::Parameter && value.nest->outer_ != nullptr) {
    const Nest& own = *value.nest;
    const std::size_t i = position_among(own.parameters_, value.tensor, own.first_steady_);
    if (i == own.parameters_.size()) break;
    value = {(*own.operands_)[i], own.outer_};
  }
  return value;
}

graph::Graph Nest::rewrite(const graph::Graph& graph, const Visitor& visit) {
  return Nest().run(graph, visit);
}

Tensor Nest::bring_in(const Nested& value) {
  if (value.nest == this) return value.tensor;
  const Tensor outside = outer_->bring_in(value);
  const std::size_t i = position_among(*operands_, outside, first_steady_);
  if (i == operands_->size()) operands_->push_back(outside);
  match_operands();
  return parameters_[i];
}

bool Nest::repeats_within(const Nest* outer) const {
  return this != outer && (is_loop_ || outer_->repeats_within(outer));
}

void Nest::match_operands() {
  while (parameters_.size() < operands_->size())
    parameters_.push_back(graph::parameter((*operands_)[parameters_.size()].spec()));
}

graph::Graph Nest::run(const graph::Graph& graph, const Visitor& visit) {
  parameters_ = graph.parameters;
  Rewriter rewriter(graph);
  return rewriter.run([&](const Tensor& node) {
    Tensor copy = rewriter.copy(node);
    const graph::Op op = node->op;
    const bool nests = op == graph::Op::Scan || op == graph::Op::While || op == graph::Op::Cond;
    Tensor other = nests ? with_new_bodies(copy, visit) : visit(copy, *this);
    return other ? other : copy;
  });
}

Tensor Nest::with_new_bodies(const Tensor& node, const Visitor& visit) {
  const bool is_loop = node->op != graph::Op::Cond;
  const std::size_t first = is_loop ? 0 : 1;
  Tensors operands = graph::part_of(node->inputs, first);
  graph::Attributes attributes = node->attributes;
  std::vector<Nest> nests(attributes.bodies.size());
  std::vector<graph::Graph> bodies;
  bool has_changed = false;
  for (std::size_t i = 0; i < nests.size(); ++i) {
    nests[i].outer_ = this;
    nests[i].is_loop_ = is_loop;
    nests[i].operands_ = &operands;
    nests[i].first_steady_ = is_loop ? attributes.scan.first_invariant() : 0;
    bodies.push_back(nests[i].run(*attributes.bodies[i], visit));
    has_changed = has_changed || !is_same(bodies[i], *attributes.bodies[i]);
  }
  if (!has_changed) return {};
  for (std::size_t i = 0; i < nests.size(); ++i) {
    nests[i].match_operands();
    attributes.bodies[i] = graph::share({nests[i].parameters_, bodies[i].results});
  }
  return graph::record_like(node, graph::joined(graph::part_of(node->inputs, 0, first), operands),
                            std::move(attributes));
}

}  // namespace steppe::compile
