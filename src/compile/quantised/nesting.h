// Follows values out of the bodies of loops and branches, and brings others in.
#pragma once

#include <functional>

#include "graph/traverse.h"

namespace steppe::compile {

class Nest;

// A value, with the graph that it belongs to.
struct Nested {
  Tensor tensor;
  Nest* nest = nullptr;

  Nested input(std::size_t i) const { return {tensor->inputs[i], nest}; }
  // What a parameter stands for outside, if it is the same in every run of its body.
  Nested outermost() const;
  bool operator==(const Nested& other) const { return tensor.is(other.tensor); }
};

// One graph among the bodies around it, while it is being rewritten.
class Nest {
 public:
  // Gives a node's replacement, or an empty Tensor. The node has its new inputs already.
  using Visitor = std::function<Tensor(const Tensor& node, Nest& nest)>;
  // The graph with `visit` applied in all its bodies. Operands that fall out of use stay.
  static graph::Graph rewrite(const graph::Graph& graph, const Visitor& visit);

  // A value of this graph or of one around it, as this graph has it.
  Tensor bring_in(const Nested& value);
  // Whether a loop lies between this graph and one around it.
  bool repeats_within(const Nest* outer) const;

 private:
  friend struct Nested;

  graph::Graph run(const graph::Graph& graph, const Visitor& visit);
  Tensor with_new_bodies(const Tensor& node, const Visitor& visit);
  void match_operands();

  Nest* outer_ = nullptr;
  bool is_loop_ = false;
  // One for each parameter. The bodies of a Cond share them.
  Tensors* operands_ = nullptr;
  Tensors parameters_;
  // The parameters from here on are the same in every run.
  std::size_t first_steady_ = 0;
};

}  // namespace steppe::compile
