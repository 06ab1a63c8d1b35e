// A graph's nodes in order, with their numbers of uses. Most passes change nothing, so one listing
// is cached from pass to pass.
#pragma once

#include <memory>

#include "graph/traverse.h"

namespace steppe::compile {

// Whether a pass has left a graph as it was.
bool is_same(const graph::Graph& a, const graph::Graph& b);

class Listing {
 public:
  explicit Listing(const graph::Graph& graph)
      : graph_(graph), nodes_(graph::sorted_nodes(graph.results)) {}

  const graph::Graph& graph() const { return graph_; }
  const Tensors& nodes() const { return nodes_; }
  int uses(const Tensor& node) const;
  bool has_bodies() const;

 private:
  graph::Graph graph_;
  Tensors nodes_;
  // Counted when first asked for.
  mutable graph::NodeMap<int> uses_;
};

std::shared_ptr<const Listing> listing_of(const graph::Graph& graph);

// While this lives, listing_of caches the latest listing of an outermost graph on this thread.
class KeptListing {
 public:
  KeptListing();
  ~KeptListing();
  KeptListing(const KeptListing&) = delete;
  KeptListing& operator=(const KeptListing&) = delete;

 private:
  std::shared_ptr<const Listing> latest_;
  std::shared_ptr<const Listing>* outer_;
};

}  // namespace steppe::compile
