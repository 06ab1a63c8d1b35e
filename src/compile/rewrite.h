// The loop over a graph's nodes that most passes are built on.
#pragma once

#include <functional>
#include <unordered_map>

#include "compile/listing.h"
#include "graph/traverse.h"

namespace steppe::compile {

// Copies a graph node by node, in order. A node's *counterpart* is the value that stands for it in
// the new graph. Up to the first change, each node is its own counterpart.
class Rewriter {
 public:
  explicit Rewriter(const graph::Graph& graph) : listing_(listing_of(graph)) {}

  const Tensors& nodes() const { return listing_->nodes(); }
  int uses(const Tensor& node) const { return listing_->uses(node); }

  // The counterpart of a node that has been visited.
  const Tensor& operator()(const Tensor& node) const {
    return node->id < first_changed_ || node->op == graph::Op::Parameter ? node : copies_(node);
  }
  Tensors operator()(const Tensors& nodes) const;

  // The node on its inputs' counterparts, with any `pass` applied to its bodies.
  Tensor copy(const Tensor& node,
              const std::function<graph::Graph(const graph::Graph&)>& pass = nullptr) const;

  // Makes these the counterparts of the results of a node with several.
  void replace_results(const Tensor& node, Tensors results);

  // `visit` gives each node's counterpart, or an empty Tensor after replace_results.
  graph::Graph run(const std::function<Tensor(const Tensor&)>& visit);

 private:
  static constexpr std::uint64_t kUnchanged = ~std::uint64_t{0};

  std::shared_ptr<const Listing> listing_;
  // The id of the first node that has another as its counterpart.
  std::uint64_t first_changed_ = kUnchanged;
  graph::Substitution copies_;
  graph::NodeMap<Tensors> replaced_;
};

}  // namespace steppe::compile
