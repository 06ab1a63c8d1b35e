#include "compile/rows/preparation.h"

#include <algorithm>
#include <utility>

#include "compile/forms/arranging.h"
#include "compile/rewrite.h"
#include "graph/prim.h"

namespace steppe::compile {

using graph::Graph;
using graph::Op;

std::optional<Graph> with_bases_apart(const Graph& graph) {
  const auto is_dense = [](const Tensor& node) {
    return node->op == Op::Scatter && node->attributes.fold == Op::Add &&
           !graph::is_zeros(node->inputs[0]) && node->inputs[2].size() >= 2 * node.size();
  };
  Rewriter rewriter(graph);
  if (std::ranges::none_of(rewriter.nodes(), is_dense)) return std::nullopt;
  return rewriter.run([&](const Tensor& node) {
    Tensors inputs = rewriter(node->inputs);
    if (!is_dense(node)) return graph::record_like(node, std::move(inputs));
    const Tensor base = std::exchange(inputs[0], prim::full_like(node, 0));
    return prim::add(base, graph::record_like(node, std::move(inputs)));
  });
}

Graph with_bases_joined(const Graph& graph) {
  constexpr std::int64_t kMostUpdatesARow = 16;
  Rewriter rewriter(graph);
  return rewriter.run([&](const Tensor& node) {
    const Tensor& sum = node->op == Op::Add ? node->inputs[1] : node;
    const bool joins = node->op == Op::Add && sum->op == Op::Scatter && rewriter.uses(sum) == 1 &&
                       sum->attributes.fold == Op::Add && graph::is_zeros(sum->inputs[0]) &&
                       sum->inputs[2].size() <= kMostUpdatesARow * sum.size();
    if (!joins) return rewriter.copy(node);
    return graph::record_like(sum,
                              rewriter(Tensors{node->inputs[0], sum->inputs[1], sum->inputs[2]}));
  });
}

Graph with_weights_in_order(const Graph& graph) {
  const auto is_mixed = [](const Tensor& dot) {
    const Tensor& weights = dot->inputs[1];
    if (weights->op != Op::Transpose || weights.size() > dot->inputs[0].size() + dot.size())
      return false;
    const int depth_axes = dot->attributes.contracted;
    const std::vector<int>& order = weights->attributes.axes;
    for (int axis = 1; dot->attributes.batch == 0 && axis < weights.rank(); ++axis) {
      if (axis != depth_axes && order[axis] != order[axis - 1] + 1) return true;
    }
    return false;
  };
  Rewriter rewriter(graph);
  return rewriter.run([&](const Tensor& node) {
    if (node->op != Op::Dot || !is_mixed(node)) return rewriter.copy(node);
    Tensors inputs = rewriter(node->inputs);
    inputs[1] = flattened_and_restored(inputs[1]);
    return graph::record_like(node, std::move(inputs));
  });
}

}  // namespace steppe::compile
