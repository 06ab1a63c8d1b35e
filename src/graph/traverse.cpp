#include "graph/traverse.h"

#include <algorithm>
#include <utility>

namespace steppe::graph {

// Visits nodes from the newest to the oldest, with a heap. Inputs are older than their users, so
// once a node is the newest in the heap, nothing can reach it again, and no set of visited nodes is
// needed. Going through memory in order is also far quicker than a search.
Tensors sorted_nodes(const Tensors& roots, const std::function<bool(const Tensor&)>& is_boundary) {
  using Waiting = std::pair<std::uint64_t, const Tensor*>;
  const auto is_older = [](const Waiting& a, const Waiting& b) { return a.first < b.first; };
  std::vector<Waiting> heap;
  for (const Tensor& root : roots) heap.emplace_back(root->id, &root);
  std::make_heap(heap.begin(), heap.end(), is_older);
  Tensors nodes;
  while (!heap.empty()) {
    std::pop_heap(heap.begin(), heap.end(), is_older);
    const Tensor* next = heap.back().second;
    heap.pop_back();
    if (!nodes.empty() && (*next)->id >= nodes.back()->id) continue;
    while (next != nullptr) {
      const Tensor& node = nodes.emplace_back(*std::exchange(next, nullptr));
      if (is_boundary && is_boundary(node)) break;
      for (const Tensor& input : node->inputs) {
        // An input is usually the node recorded just before, which can bypass the heap.
        if (input->id + 1 == node->id) {
          next = &input;
          continue;
        }
        heap.emplace_back(input->id, &input);
        std::push_heap(heap.begin(), heap.end(), is_older);
      }
    }
  }
  std::reverse(nodes.begin(), nodes.end());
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
