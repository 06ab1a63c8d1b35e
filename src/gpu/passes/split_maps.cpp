// A kernel has one shape, so a sum that is then cut into a cell's gates would need a launch of its
// own. Computed slice by slice, it joins the gates' kernel and is never stored.
#include "compile/rewrite.h"
#include "gpu/passes/passes.h"

namespace steppe::gpu {
namespace {

using graph::key;
using graph::Op;

// Finds the element-wise nodes of which only slices are used, and the nodes that only feed such a
// node.
graph::NodeSet only_sliced(const compile::Rewriter& rewriter) {
  struct Slices {
    int count = 0;
    std::int64_t elements = 0;
  };
  graph::NodeMap<Slices> slices;
  graph::NodeSet found;
  for (auto node = rewriter.nodes().rbegin(); node != rewriter.nodes().rend(); ++node) {
    const Slices own = slices[key(*node)];
    if (graph::is_elementwise((*node)->op) && own.count == rewriter.uses(*node) &&
        own.elements <= node->size()) {
      found.insert(key(*node));
      for (const Tensor& input : (*node)->inputs) {
        if (rewriter.uses(input) == 1) slices[key(input)] = {.count = 1};
      }
    } else if ((*node)->op == Op::Slice) {
      Slices& of_input = slices[key((*node)->inputs[0])];
      ++of_input.count;
      of_input.elements += node->size();
    }
  }
  return found;
}

}  // namespace

graph::Graph split_maps(const graph::Graph& graph) {
  // Bounds the recursion. A cell's gates are only a few ops deep.
  constexpr int kMostDepth = 8;
  compile::Rewriter rewriter(graph);
  const graph::NodeSet split = only_sliced(rewriter);
  const std::function<Tensor(const Tensor&, const Tensor&, int)> sliced =
      [&](const Tensor& slice, const Tensor& whole, int depth) {
        if (depth == kMostDepth || !split.contains(key(whole)))
          return graph::record_like(slice, {rewriter(whole)});
        Tensors inputs;
        for (const Tensor& input : whole->inputs) inputs.push_back(sliced(slice, input, depth + 1));
        return graph::record_like(whole, std::move(inputs));
      };
  return rewriter.run([&](const Tensor& node) {
    return node->op == Op::Slice ? sliced(node, node->inputs[0], 0)
                                 : rewriter.copy(node, split_maps);
  });
}

}  // namespace steppe::gpu
