#include "gpu/passes/unrounded.h"

namespace steppe::gpu {

graph::NodeSet kept_unrounded(const graph::Graph& graph) {
  using graph::key;
  using graph::Op;
  const Tensors nodes = graph::sorted_nodes(graph.results);
  const graph::NodeMap<int> uses = graph::count_uses(nodes, graph.results);
  // A reduction, such as a normalisation's mean, averages rounding errors out. Its input is kept
  // only if the reduction is its sole use, since it is then part of a longer sum.
  graph::NodeSet kept, parts;
  for (const Tensor& result : graph.results) {
    if (result.dtype() == DType::Float32) kept.insert(key(result));
  }
  for (auto user = nodes.rbegin(); user != nodes.rend(); ++user) {
    const Op op = (*user)->op;
    const bool sums = op == Op::Reduce || (graph::is_view(op) && parts.contains(key(*user)));
    const bool keeps = graph::has_several_results(op) || op == Op::Exp ||
                       (kept.contains(key(*user)) && op != Op::Reduce);
    for (const Tensor& input : op == Op::Result ? Tensors() : (*user)->inputs) {
      if (input.dtype() != DType::Float32) continue;
      if (keeps) kept.insert(key(input));
      if (sums && uses.at(key(input)) == 1) parts.insert(key(input));
    }
  }
  kept.insert(parts.begin(), parts.end());
  return kept;
}

Tensor before_widening(const Tensor& x) {
  if (is_half(x.dtype())) return x;
  if (x->op == graph::Op::Cast) return is_half(x->inputs[0].dtype()) ? x->inputs[0] : Tensor();
  const Tensor inner = graph::is_view(x->op) ? before_widening(x->inputs[0]) : Tensor();
  return inner ? graph::record_like(x, {inner}) : Tensor();
}

}  // namespace steppe::gpu
