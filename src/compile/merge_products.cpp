// A product with few columns leaves most of each vector empty and reads its left operand for
// little. Siblings, such as a model's heads, are cheaper as one product on their joined weights.
#include <map>

#include "compile/passes.h"
#include "compile/rewrite.h"
#include "graph/prim.h"
#include "graph/primitives/dot.h"

namespace steppe::compile {
namespace {

using graph::key;
using graph::Op;

constexpr std::int64_t kNarrowColumns = 32;
// With fewer rows, joining the weights costs more than it saves.
constexpr std::int64_t kMinRows = 8;

// Weights are views of parameters, so they exist before any of the siblings.
bool is_weight(Tensor x) {
  while (graph::is_view(x->op)) x = x->inputs[0];
  return x->op == Op::Parameter;
}

bool is_candidate(const Tensor& node) {
  if (node->op != Op::Dot || node->inputs.size() != 2) return false;
  const graph::DotAxes axes(*key(node));
  return axes.batch_axes == 0 && axes.n_axes == 1 && axes.n <= kNarrowColumns &&
         axes.m >= kMinRows && is_weight(node->inputs[1]);
}

}  // namespace

graph::Graph merge_products(const graph::Graph& graph) {
  Rewriter rewriter(graph);
  const auto family_of = [](const Tensor& dot) {
    return std::pair{dot->inputs[0]->id, dot->attributes.contracted};
  };
  std::map<std::pair<std::uint64_t, int>, Tensors> families;
  for (const Tensor& node : rewriter.nodes()) {
    if (is_candidate(node)) families[family_of(node)].push_back(node);
  }

  graph::Substitution merged;
  return rewriter.run([&](const Tensor& node) {
    if (merged.has(node)) return merged(node);
    if (!is_candidate(node) || families[family_of(node)].size() == 1) {
      return rewriter.copy(node, merge_products);
    }
    const Tensors& siblings = families[family_of(node)];
    Tensors weights;
    for (const Tensor& sibling : siblings) weights.push_back(sibling->inputs[1]);
    weights = graph::inline_graph({graph.parameters, weights}, graph.parameters);
    const Tensor all = graph::record_like(
        node, {rewriter(node->inputs[0]), prim::concat(weights, weights[0].rank() - 1)});
    std::int64_t start = 0;
    for (const Tensor& sibling : siblings) {
      const std::int64_t columns = sibling.shape().back();
      merged.bind(sibling, prim::slice_axis(all, all.rank() - 1, start, columns));
      start += columns;
    }
    return merged(node);
  });
}

}  // namespace steppe::compile
