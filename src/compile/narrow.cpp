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

// Without the slice in between, these are made in their user's kernel or in its place. A chain pays
// for each run of adjacent elements, though.
bool fuses_if_narrowed(const Tensor& node, const Window& part) {
  constexpr std::int64_t kLeastRun = 128;
  if (node->op == Op::Pad || node->op == Op::Concat) return true;
  std::int64_t run = 1;
  for (int axis = node.rank(); axis-- > 0 && part.step[axis] == 1;) {
    run *= part.shape[axis];
    if (part.shape[axis] < node.shape()[axis]) break;
  }
  return graph::is_elementwise(node->op) && run >= kLeastRun;
}

graph::NodeMap<graph::PartOfOp> find_narrowings(const Rewriter& rewriter) {
  struct Demand {
    Window hull;
    int uses = 0;
    bool are_alike = true;
  };
  graph::NodeMap<Demand> demands;
  const auto demand = [&](const Tensor& value, const Window& part) {
    if (!graph::may_narrow(value->op) || element_count(part.shape) == 0) return;
    Demand& all = demands[key(value)];
    all.are_alike = all.are_alike && (all.uses == 0 || part.around(part) == all.hull);
    all.hull = part.around(all.uses++ == 0 ? part : all.hull);
  };
  graph::NodeMap<graph::PartOfOp> found;
  for (auto node = rewriter.nodes().rbegin(); node != rewriter.nodes().rend(); ++node) {
    const Op op = (*node)->op;
    const auto asked = demands.find(key(*node));
    std::optional<graph::PartOfOp> narrowing;
    if (asked != demands.end() && asked->second.uses == rewriter.uses(*node)) {
      const bool fuses = asked->second.are_alike && fuses_if_narrowed(*node, asked->second.hull);
      narrowing = graph::narrowing(*key(*node), asked->second.hull, fuses || op == Op::Slice);
    }
    if (!narrowing) {
      if (op == Op::Slice) demand((*node)->inputs[0], Window::of_slice(*node));
      continue;
    }
    for (std::size_t i = 0; i < narrowing->operands.size(); ++i)
      demand((*node)->inputs[i], narrowing->operands[i]);
    found[key(*node)] = std::move(*narrowing);
  }
  return found;
}

}  // namespace

graph::Graph narrow(const graph::Graph& graph) {
  Rewriter rewriter(graph);
  const graph::NodeMap<graph::PartOfOp> narrowings = find_narrowings(rewriter);
  const auto part_of = [&](const Tensor& value, const Window& part) {
    const auto found = narrowings.find(key(value));
    return (found == narrowings.end() ? part : found->second.result.locate(part))
        .of(rewriter(value));
  };
  return rewriter.run([&](const Tensor& node) {
    const auto found = narrowings.find(key(node));
    if (found == narrowings.end()) {
      return node->op == Op::Slice && narrowings.contains(key(node->inputs[0]))
                 ? part_of(node->inputs[0], Window::of_slice(node))
                 : rewriter.copy(node);
    }
    if (node->op == Op::Slice) return part_of(node->inputs[0], found->second.operands[0]);
    Tensors operands;
    for (std::size_t i = 0; i < node->inputs.size(); ++i)
      operands.push_back(part_of(node->inputs[i], found->second.operands[i]));
    return graph::record_like(node, std::move(operands),
                              graph::narrowed_attributes(*key(node), found->second));
  });
}

}  // namespace steppe::compile
