#include "graph/traverse.h"

#include <algorithm>

namespace steppe::graph {

Tensors sorted_nodes(const Tensors& roots, const std::function<bool(const Tensor&)>& is_boundary) {
  // Each id stands beside its node, so that sorting reads no node.
  std::vector<std::pair<std::uint64_t, Tensor>> found;
  NodeSet seen;
  const auto visit = [&](const Tensor& node) {
    if (seen.insert(key(node)).second) found.emplace_back(node->id, node);
  };
  for (const Tensor& root : roots) visit(root);
  for (std::size_t i = 0; i < found.size(); ++i) {
    if (is_boundary && is_boundary(found[i].second)) continue;
    for (const Tensor& input : key(found[i].second)->inputs) visit(input);
  }
  std::sort(found.begin(), found.end(),
            [](const auto& a, const auto& b) { return a.first < b.first; });
  Tensors nodes;
  nodes.reserve(found.size());
  for (auto& entry : found) nodes.push_back(std::move(entry.second));
  return nodes;
}

NodeMap<int> count_uses(const Tensors& nodes, const Tensors& results) {
  NodeMap<int> uses;
  uses.reserve(nodes.size());
  for (const Tensor& node : nodes) {
    uses.try_emplace(key(node), 0);
    for (const Tensor& input : node->inputs) ++uses[key(input)];
  }
  for (const Tensor& result : results) ++uses[key(result)];
  return uses;
}

Substitution::Substitution(const Tensors& from, const Tensors& to) {
  for (std::size_t i = 0; i < from.size(); ++i) bind(from[i], to.at(i));
}

Tensors Substitution::operator()(const Tensors& nodes) const {
  Tensors counterparts;
  counterparts.reserve(nodes.size());
  for (const Tensor& node : nodes) counterparts.push_back((*this)(node));
  return counterparts;
}

const Tensor& Substitution::rebuild(const Tensor& node) {
  Tensor counterpart = record_like(node, (*this)(node->inputs));
  return map_[key(node)] = std::move(counterpart);
}

Tensors Substitution::rebuild_all(const Tensors& roots) {
  for (const Tensor& node : sorted_nodes(roots, [&](const Tensor& x) { return has(x); })) {
    if (!has(node)) rebuild(node);
  }
  return (*this)(roots);
}

Tensors inline_graph(const Graph& graph, const Tensors& arguments) {
  return Substitution(graph.parameters, arguments).rebuild_all(graph.results);
}

}  // namespace steppe::graph
