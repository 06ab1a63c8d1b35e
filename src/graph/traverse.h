// Walking and copying graphs. Nothing here recurses along inputs.
#pragma once

#include <functional>
#include <memory>
#include <unordered_map>
#include <unordered_set>

#include "graph/node.h"
#include "graph/node_table.h"

namespace steppe::graph {

inline const Node* key(const Tensor& tensor) { return tensor.node().get(); }

// `roots` and all that they depend on, in the order recorded. The walk takes in a boundary node
// but not its inputs.
Tensors sorted_nodes(const Tensors& roots,
                     const std::function<bool(const Tensor&)>& is_boundary = nullptr);

// How often each node is an input of one of `nodes`, or one of `results`.
NodeMap<int> count_uses(const Tensors& nodes, const Tensors& results);

// Maps the nodes of one graph to those of another as that is built.
class Substitution {
 public:
  Substitution() = default;
  Substitution(const Tensors& from, const Tensors& to);

  void reserve(std::size_t count) { map_.reserve(count); }
  void bind(const Tensor& from, Tensor to) { map_[key(from)] = std::move(to); }
  bool has(const Tensor& node) const { return map_.contains(key(node)); }
  const Tensor& operator()(const Tensor& node) const { return map_.at(key(node)); }
  Tensors operator()(const Tensors& nodes) const;

  // Records the node again on its inputs' counterparts.
  const Tensor& rebuild(const Tensor& node);
  // Rebuilds whatever `roots` need that has no counterpart yet.
  Tensors rebuild_all(const Tensors& roots);

 private:
  NodeMap<Tensor> map_;
};

// Records the graph's ops again on `arguments`.
Tensors inline_graph(const Graph& graph, const Tensors& arguments);

inline std::shared_ptr<const Graph> share(Graph graph) {
  return std::make_shared<const Graph>(std::move(graph));
}

// items[first, last), or to the end.
template <class T>
std::vector<T> part_of(const std::vector<T>& items, std::size_t first, std::size_t last) {
  return {items.begin() + static_cast<std::ptrdiff_t>(first),
          items.begin() + static_cast<std::ptrdiff_t>(last)};
}
template <class T>
std::vector<T> part_of(const std::vector<T>& items, std::size_t first) {
  return part_of(items, first, items.size());
}

template <class T, class... More>
std::vector<T> joined(std::vector<T> items, const More&... more) {
  (items.insert(items.end(), more.begin(), more.end()), ...);
  return items;
}

}  // namespace steppe::graph
