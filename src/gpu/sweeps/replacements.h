// A view of a graph in which some nodes have been replaced. A replaced node has its replacement as
// its only input.
#pragma once

#include "graph/traverse.h"

namespace steppe::gpu {

class Replacements {
 public:
  void replace(const Tensor& node, Tensor by) { by_[graph::key(node)] = {node, {std::move(by)}}; }
  bool has(const Tensor& node) const { return by_.contains(graph::key(node)); }
  const Tensors& inputs_of(const Tensor& node) const {
    const auto found = by_.find(graph::key(node));
    return found == by_.end() ? node->inputs : found->second.second;
  }

  // Sets made[node] = make(node, the inputs' values) for `root` and all that it depends on, inputs
  // first.
  template <class Value, class Make>
  const Value& walk(const Tensor& root, graph::NodeMap<Value>& made, const Make& make) const {
    for (Tensors stack{root}; !stack.empty();) {
      const Tensor node = stack.back();
      const std::size_t height = stack.size();
      if (!made.contains(graph::key(node))) {
        for (const Tensor& input : inputs_of(node)) {
          if (!made.contains(graph::key(input))) stack.push_back(input);
        }
        if (stack.size() > height) continue;
        std::vector<Value> inputs;
        for (const Tensor& input : inputs_of(node)) inputs.push_back(made.at(graph::key(input)));
        made.emplace(graph::key(node), make(node, inputs));
      }
      stack.pop_back();
    }
    return made.at(graph::key(root));
  }

 private:
  graph::NodeMap<std::pair<Tensor, Tensors>> by_;
};

}  // namespace steppe::gpu
