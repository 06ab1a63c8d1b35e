// One graph for many sizes: its lengths and numbers are formulas of those.
#pragma once

#include <memory>

#include "graph/node.h"
#include "runtime/sizes/sized_number.h"

namespace steppe::runtime {

class SizedGraph {
 public:
  // Fits one graph to the graphs recorded at each of the formulas' samples. Null unless they have
  // the same nodes, and formulas explain all their differences.
  static std::optional<SizedGraph> fit(const std::vector<graph::Graph>& samples,
                                       Formulas& formulas);

  // `values` are those of the formulas. Throws if the nodes' shapes do not fit together.
  graph::Graph at(const Formulas& formulas, const Shape& values) const;

  // False if a custom gradient was left out, as its function knows only its own sample's sizes.
  bool is_differentiable() const { return is_differentiable_; }

 private:
  struct Node {
    // The node in the first sample, which gives the op, the label and the attributes.
    Tensor model;
    std::vector<int> inputs;
    // The formula of each length in the attributes. Empty if none of them varies.
    std::vector<int> lengths;
    std::optional<SizedNumber> number;
    std::vector<SizedGraph> bodies;
    // For row blocks whose size varies: the unknown that stands for the rows of their one body.
    std::optional<int> block_rows;
    bool drops_gradient = false;
  };

  bool fit_node(Node& node, const Tensors& samples, Formulas& formulas);
  bool fit_bodies(Node& node, const Tensors& samples, Formulas& formulas);
  static graph::Attributes attributes_at(const Node& node, const Formulas& formulas,
                                         const Shape& values);

  // The parameters come first.
  std::vector<Node> nodes_;
  std::size_t parameter_count_ = 0;
  std::vector<int> results_;
  bool is_differentiable_ = true;
};

// The parameters, and then the other nodes in order.
Tensors numbered_nodes(const graph::Graph& graph);

}  // namespace steppe::runtime
