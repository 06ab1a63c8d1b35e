// Copies a graph, and makes one node of each group of nodes. No member of a group may depend on
// another.
#pragma once

#include <algorithm>

#include "graph/context.h"
#include "graph/traverse.h"

namespace steppe::compile {

class GroupRewriter {
 public:
  virtual ~GroupRewriter() = default;

 protected:
  // The nodes that are made together with this one, itself included, or null.
  virtual const Tensors* group_of(const Tensor& node) const = 0;
  virtual const Tensors& inputs_of(const Tensor& node) const { return node->inputs; }
  // These record the copies and bind them in `copies_`. All inputs have been copied by then.
  virtual void make_group(const Tensors& members) = 0;
  virtual void make_alone(const Tensor& node) { copies_.rebuild(node); }

  // Copies `wanted` and all that it needs. That includes the inputs of every member of its group,
  // which so move ahead. Other nodes keep their order.
  void bring_in(const Tensor& wanted) {
    for (open_ = {wanted}; !open_.empty();) {
      const Tensor node = open_.back();
      if (node->op == graph::Op::Parameter || node->op == graph::Op::Data) copies_.bind(node, node);
      if (copies_.has(node)) {
        open_.pop_back();
        continue;
      }
      const Tensors* group = group_of(node);
      const std::size_t before = open_.size();
      for (std::size_t i = 0; i < (group != nullptr ? group->size() : 1); ++i) {
        for (const Tensor& input : inputs_of(group != nullptr ? (*group)[i] : node)) {
          if (!copies_.has(input)) open_.push_back(input);
        }
      }
      std::reverse(open_.begin() + static_cast<std::ptrdiff_t>(before), open_.end());
      if (open_.size() > before) continue;
      const graph::LabelScope label(node->label);
      group != nullptr ? make_group(*group) : make_alone(node);
    }
  }

  graph::Substitution copies_;

 private:
  Tensors open_;
};

}  // namespace steppe::compile
