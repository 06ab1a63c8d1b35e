// A value that is only sliced is computed only where its slices lie, and so on up the graph.
#include <algorithm>

#include "compile/passes.h"
#include "compile/rewrite.h"
#include "graph/narrowing.h"

namespace steppe::compile {
namespace {

using graph::key;
using graph::Op;
using graph::Window;

graph::NodeMap<graph::Narrowing> find_narrowings(const Rewriter& rewriter) {
  struct Demand {
    Window hull;
    int uses = 0;
  };
  graph::NodeMap<Demand> demands;
  const auto demand = [&](const Tensor& value, const Window& part) {
    if (!graph::may_narrow(value->op) || element_count(part.shape) == 0) return;
    Demand& all = demands[key(value)];
    all.hull = part.around(all.uses++ == 0 ? part : all.hull);
  };
  graph::NodeMap<graph::Narrowing> found;
  for (auto node = rewriter.nodes().rbegin(); node != rewriter.nodes().rend(); ++node) {
    if ((*node)->op == Op::Slice) demand((*node)->inputs[0], Window::of_slice(*node));
    const auto asked = demands.find(key(*node));
    if (asked == demands.end()) continue;
    auto narrowing = graph::narrowing(*key(*node), asked->second.hull);
    if (!narrowing || asked->second.uses < rewriter.uses(*node)) continue;
    for (std::size_t i = 0; i < narrowing->operands.size(); ++i)
      demand((*node)->inputs[i], narrowing->operands[i]);
    found[key(*node)] = std::move(*narrowing);
  }
  return found;
}

}  // namespace

graph::Graph narrow(const graph::Graph& graph) {
  Rewriter rewriter(graph);
  const graph::NodeMap<graph::Narrowing> narrowings = find_narrowings(rewriter);
  const auto part_of = [&](const Tensor& value, const Window& part) {
    const auto found = narrowings.find(key(value));
    return (found == narrowings.end() ? part : found->second.result.locate(part))
        .of(rewriter(value));
  };
  return rewriter.run([&](const Tensor& node) {
    if (node->op == Op::Slice && narrowings.contains(key(node->inputs[0])))
      return part_of(node->inputs[0], Window::of_slice(node));
    const auto found = narrowings.find(key(node));
    if (found == narrowings.end()) return rewriter.copy(node);
    Tensors operands;
    for (std::size_t i = 0; i < node->inputs.size(); ++i)
      operands.push_back(part_of(node->inputs[i], found->second.operands[i]));
    return graph::record_like(node, std::move(operands),
                              graph::narrowed_attributes(*key(node), found->second));
  });
}

}  // namespace steppe::compile
