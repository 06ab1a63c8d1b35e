// Dead-code elimination across the boundaries of loops and branches.
#include <algorithm>

#include "compile/passes.h"
#include "compile/rewrite.h"

namespace steppe::compile {
namespace {

using graph::Graph;
using graph::key;
using graph::NodeSet;
using graph::Op;
using Flags = std::vector<bool>;

Tensors chosen(const Tensors& items, const Flags& flags) {
  Tensors kept;
  for (std::size_t i = 0; i < items.size(); ++i) {
    if (flags[i]) kept.push_back(items[i]);
  }
  return kept;
}

int count(const Flags& flags, int first, int last) {
  return static_cast<int>(std::count(flags.begin() + first, flags.begin() + last, true));
}

// Sets the flag of each parameter that the graph's results depend on.
void mark_used_parameters(const Graph& graph, Flags& used) {
  NodeSet reached;
  for (const Tensor& node : graph::sorted_nodes(graph.results)) reached.insert(key(node));
  for (std::size_t i = 0; i < graph.parameters.size(); ++i) {
    if (reached.contains(key(graph.parameters[i]))) used[i] = true;
  }
}

// A loop or a Cond cut down to the results that are used.
struct Pruned {
  Flags results;
  Flags operands;
  graph::Attributes attributes;

  void cut(const Tensor& node) {
    attributes = node->attributes;
    graph::ScanLayout& scan = attributes.scan;
    std::vector<Graph> bodies;
    Flags parameters;
    if (node->op == Op::While) results[0] = true;
    // A carry stays if a later step needs it.
    for (bool grew = true; grew;) {
      bodies.clear();
      for (const auto& body : node->attributes.bodies) {
        bodies.push_back(prune({body->parameters, chosen(body->results, results)}));
        parameters.resize(body->parameters.size());
        mark_used_parameters(bodies.back(), parameters);
      }
      grew = false;
      for (int i = 0; i < scan.carries; ++i) {
        grew = grew || (parameters[i] && !results[i]);
        parameters[i] = results[i] = parameters[i] || results[i];
      }
    }
    for (std::size_t i = 0; i < bodies.size(); ++i) {
      attributes.bodies[i] =
          graph::share({chosen(bodies[i].parameters, parameters), bodies[i].results});
    }
    scan.ys = count(results, scan.carries, scan.first_sum());
    scan.xs = count(parameters, scan.carries, scan.first_invariant());
    scan.carries = count(results, 0, scan.carries);
    operands = node->op == Op::Cond ? graph::joined(Flags{true}, parameters) : parameters;
  }
};

bool is_prunable(const Tensor& node) {
  return node->op == Op::Scan || node->op == Op::While || node->op == Op::Cond;
}

}  // namespace

Graph prune(const Graph& graph) {
  if (!listing_of(graph)->has_bodies()) return graph;
  Rewriter rewriter(graph);
  NodeSet live;
  graph::NodeMap<Pruned> pruned;
  for (const Tensor& result : graph.results) live.insert(key(result));
  for (auto node = rewriter.nodes().rbegin(); node != rewriter.nodes().rend(); ++node) {
    if (!live.contains(key(*node))) continue;
    Tensors inputs = (*node)->inputs;
    if ((*node)->op == Op::Result) {
      Flags& results = pruned[key(inputs[0])].results;
      results.resize(inputs[0]->results.size());
      results[(*node)->attributes.index] = true;
    } else if (is_prunable(*node)) {
      pruned[key(*node)].cut(*node);
      inputs = chosen(inputs, pruned[key(*node)].operands);
    }
    for (const Tensor& input : inputs) live.insert(key(input));
  }

  return rewriter.run([&](const Tensor& node) -> Tensor {
    if (!live.contains(key(node))) return {};
    if (!is_prunable(node)) return rewriter.copy(node, prune);
    const Pruned& cut = pruned[key(node)];
    const Tensors outputs = graph::record_results(
        node->op, rewriter(chosen(node->inputs, cut.operands)), cut.attributes);
    Tensors results;
    std::size_t next = 0;
    for (const bool kept : cut.results) results.push_back(kept ? outputs[next++] : Tensor());
    rewriter.replace_results(node, std::move(results));
    return {};
  });
}

}  // namespace steppe::compile
