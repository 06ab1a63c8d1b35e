// A graph serialised in memory, at a few bytes a node. Traces are kept in this form, because a
// program that sees many shapes keeps a trace for each.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "graph/node.h"

namespace steppe::graph {

class PackedGraph {
 public:
  explicit PackedGraph(const Graph& graph);

  // New nodes with the same ops, order and labels. No tape sees them.
  Graph unpack() const;
  // Equal for graphs with the same ops, order and labels.
  std::string fingerprint() const;

 private:
  class Writer;
  class Reader;

  std::string bytes_;
  // What `bytes_` refers to by position.
  std::vector<const std::string*> texts_;
  std::vector<std::shared_ptr<const TensorFunction>> functions_;
};

}  // namespace steppe::graph
