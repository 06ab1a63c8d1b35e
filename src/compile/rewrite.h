// The frame that passes share.
#pragma once

#include <functional>
#include <unordered_map>

#include "graph/traverse.h"

namespace steppe::compile {

// Whether a pass has left a graph as it was.
bool is_same(const graph::Graph& a, const graph::Graph& b);

// Copies a graph node by node, in order. Up to the first change, each node is its own copy.
class Rewriter {
 public:
  explicit Rewriter(const graph::Graph& graph);

  const Tensors& nodes() const { return nodes_; }
  int uses(const Tensor& node) const;

  // The counterpart of a node that has been visited.
  const Tensor& operator()(const Tensor& node) const { return copies_(node); }
  Tensors operator()(const Tensors& nodes) const { return copies_(nodes); }

  // The node on its inputs' counterparts, with any `pass` applied to its bodies.
  Tensor copy(const Tensor& node,
              const std::function<graph::Graph(const graph::Graph&)>& pass = nullptr) const;

  // Makes these the counterparts of the results of a node with several.
  void replace_results(const Tensor& node, Tensors results);

  // `visit` gives each node's counterpart, or an empty Tensor after replace_results.
  graph::Graph run(const std::function<Tensor(const Tensor&)>& visit);

 private:
  const graph::Graph& graph_;
  Tensors nodes_;
  // Counted when first asked for.
  mutable graph::NodeMap<int> uses_;
  graph::Substitution copies_;
  graph::NodeMap<Tensors> replaced_;
  bool has_changed_ = false;
};

}  // namespace steppe::compile
