// Reverse-mode differentiation of a sequence of recorded ops.
#pragma once

#include <cstdint>
#include <vector>

#include "autodiff/early_residuals.h"
#include "graph/node.h"

namespace steppe::autodiff {

// An op as it was recorded. Evaluation later turns the node itself into plain data.
struct Recorded {
  graph::Op op;
  Tensor node;
  Tensors inputs;
  std::shared_ptr<EarlyResiduals> early;
};

// The ids of the nodes whose cotangents add up to one source's.
using Source = std::vector<std::uint64_t>;

// Whether a cotangent can pass through the op.
bool carries_gradient(const Tensor& node);

// Records the ops that give each source's cotangent, from those of the targets. An empty seed
// leaves its target out; an empty result means that no seed reaches that source. Equal ops share
// one backward pass, unless a tape records it, which may yet be asked about either of them.
Tensors backpropagate(const std::vector<Recorded>& ops, const Tensors& targets,
                      const Tensors& seeds, const std::vector<Source>& sources,
                      bool is_recorded = false);

// The same for the nodes behind `targets`, in a graph that is never evaluated.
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

// What scan_gradient would stack, by the nodes of the body.
graph::NodeMap<Tensor> scan_residuals(const ControlBackward& backward);

}  // namespace steppe::autodiff
