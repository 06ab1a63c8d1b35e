#include "compile/rewrite.h"
#include "gpu/passes/passes.h"
#include "graph/primitive.h"

namespace steppe::gpu {

graph::Graph decompose(const graph::Graph& graph) {
  compile::Rewriter rewriter(graph);
  return rewriter.run([&](const Tensor& node) {
    const auto rule = graph::primitive(node->op).decompose;
    return rule != nullptr ? rule(*node.node(), rewriter(node->inputs))
                           : rewriter.copy(node, decompose);
  });
}

}  // namespace steppe::gpu
