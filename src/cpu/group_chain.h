// Turns a group of element-wise nodes into a chain.
#pragma once

#include <functional>

#include "cpu/steps/chain.h"
#include "graph/traverse.h"

namespace steppe::cpu {

// Inside a chain, 16-bit floats are float32. They are rounded where they are stored, where they are
// compared, and where the program itself casts them.
class GroupChain {
 public:
  GroupChain(const Tensors& group, std::function<Place(const Tensor&)> place_of_input);

  // Call these for the group's nodes in order. Call `store` only for the nodes that are needed
  // outside the group.
  void compute(const Tensor& node);
  void store(const Tensor& node, const Sink& sink);
  // Sums a computed value tile by tile, so that the value need not be stored for the sum.
  void sum(const Tensor& reduce, const Sink& sink);
  void emit(Builder& builder) { chain_.emit(builder); }

 private:
  // The chain's numbers for a node's value in its own dtype, and in the dtype that it is computed
  // in. -1 if that form has not been made.
  struct Forms {
    int own = -1;
    int wide = -1;
    // Whether `wide` has bits that the node's own dtype lacks.
    bool unrounded = false;
  };

  Forms& forms_of(const Tensor& node);
  int own(const Tensor& node);
  int wide(const Tensor& node, bool rounded);

  Chain chain_;
  std::function<Place(const Tensor&)> place_of_input_;
  graph::NodeMap<Forms> forms_;
};

// Whether an element-wise node has no vector loop.
bool runs_plain(const Tensor& node);

}  // namespace steppe::cpu
