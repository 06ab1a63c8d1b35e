// Reverse-mode differentiation of a sequence of recorded ops.
#pragma once

#include <cstdint>
#include <vector>

#include "autodiff/early_residuals.h"
#include "graph/node.h"

namespace steppe::autodiff {

// An op as it was recorded. The op and the inputs are kept here because evaluation later turns the
// node itself into Data, which forgets them.
struct Recorded {
  graph::Op op;
  Tensor node;
  Tensors inputs;
  std::shared_ptr<EarlyResiduals> early;
};

// One thing to differentiate with respect to: the ids of the nodes whose cotangents add up to its
// gradient. A tensor has one id, and a variable has one for each read.
using Source = std::vector<std::uint64_t>;

// Whether a cotangent can pass through the op.
bool carries_gradient(const Tensor& node);

// Records the ops that give each source's cotangent. The `seeds` are the cotangents of the targets,
// and an empty seed leaves its target out. An empty result means that no seed reaches that source.
//
// Common subexpressions share one backward pass. They do not if `is_recorded`, which says that an
// open tape records this gradient and may be asked about each of them.
Tensors backpropagate(const std::vector<Recorded>& ops, const Tensors& targets,
                      const Tensors& seeds, const std::vector<Source>& sources,
                      bool is_recorded = false);

// The same for all nodes that `targets` depend on. Their graph must never be evaluated.
Tensors backpropagate(const Tensors& targets, const Tensors& seeds, const Tensors& sources);

// What the gradient of an op with several results is given.
struct ControlBackward {
  const graph::Attributes& attributes;
  const Tensors& inputs;
  // One for each result; empty where it has none.
  const Tensors& cotangents;
  // One for each input.
  const std::vector<bool>& wanted;
  const EarlyResiduals* early = nullptr;
};

// Each gives one cotangent for each input, empty where there is none.
Tensors scan_gradient(const ControlBackward& backward);
Tensors while_gradient(const ControlBackward& backward);
Tensors cond_gradient(const ControlBackward& backward);
Tensors call_gradient(const ControlBackward& backward);
Tensors call_custom_gradient(const ControlBackward& backward);

// Records the stacks of residuals that scan_gradient would need, keyed by the body's node that each
// one stacks.
graph::NodeMap<Tensor> scan_residuals(const ControlBackward& backward);

}  // namespace steppe::autodiff
