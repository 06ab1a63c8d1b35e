// The gradient of a Cond is two Conds: the same one again, giving the residuals of the branch that
// it takes, and one that takes that branch backwards. The compiler merges the first with the
// original.
#include <algorithm>

#include "autodiff/backprop.h"
#include "autodiff/residuals.h"
#include "graph/context.h"
#include "graph/prim.h"
#include "graph/traverse.h"
#include "graph/unspecified.h"

namespace steppe::autodiff {
namespace {

using graph::Graph;
using graph::joined;
using graph::Op;

struct BranchGradient {
  Tensors parameters;
  // Parameters for the cotangents that exist.
  Tensors seeds;
  // For each of `parameters`, or empty for none.
  Tensors gradients;
  // The branch's residuals. Both branches must give the same results, so they share slots. A slot
  // that this branch does not use is empty.
  Tensors residuals;
};

BranchGradient differentiate_branch(const Graph& branch, const ControlBackward& backward) {
  BranchGradient found{branch.parameters};
  Tensors sources = branch.parameters;
  for (std::size_t i = 0; i < sources.size(); ++i) {
    if (!backward.wanted[i + 1]) sources[i] = {};
  }
  Tensors seeds;
  for (const Tensor& cotangent : backward.cotangents)
    seeds.push_back(cotangent ? found.seeds.emplace_back(graph::parameter(cotangent.spec()))
                              : Tensor());
  found.gradients = backpropagate(branch.results, seeds, sources);
  return found;
}

void assign_slots(const Graph& branch, BranchGradient& own, std::vector<TensorSpec>& slots) {
  Tensors gradients = own.gradients;
  std::erase_if(gradients, [](const Tensor& gradient) { return !gradient; });
  const Tensors forward =
      with_merged_copies(graph::sorted_nodes(branch.results), gradients, /*with_loops=*/true);
  own.residuals.resize(slots.size());
  for (const Tensor& residual : choose_residuals(forward, gradients, branch.parameters)) {
    std::size_t slot = 0;
    while (slot < slots.size() && (own.residuals[slot] || slots[slot] != residual.spec())) ++slot;
    if (slot == slots.size()) {
      slots.push_back(residual.spec());
      own.residuals.emplace_back();
    }
    own.residuals[slot] = residual;
  }
}

}  // namespace

Tensors cond_gradient(const ControlBackward& backward) {
  graph::Attributes again, reversed;
  std::vector<std::size_t> connected;
  std::vector<TensorSpec> slots;
  {
    const graph::InternalScope internal;
    std::vector<BranchGradient> branches;
    for (const auto& body : backward.attributes.bodies)
      assign_slots(*body, branches.emplace_back(differentiate_branch(*body, backward)), slots);
    for (std::size_t i = 0; i + 1 < backward.inputs.size(); ++i) {
      if (branches[0].gradients[i] || branches[1].gradients[i]) connected.push_back(i);
    }
    for (BranchGradient& own : branches) {
      own.residuals.resize(slots.size());
      for (std::size_t i = 0; i < slots.size(); ++i) {
        if (!own.residuals[i]) own.residuals[i] = graph::unspecified(slots[i]);
      }
      again.bodies.push_back(graph::share({own.parameters, own.residuals}));
      Tensors results;
      for (const std::size_t i : connected)
        results.push_back(own.gradients[i] ? own.gradients[i]
                                           : prim::full_like(own.parameters[i], 0));
      const Tensors boundary = joined(own.parameters, own.seeds, own.residuals);
      const Tensors parameters = graph::parameters_like(boundary);
      reversed.bodies.push_back(graph::share(
          {parameters, graph::Substitution(boundary, parameters).rebuild_all(results)}));
    }
  }
  Tensors operands = backward.inputs;
  for (const Tensor& cotangent : backward.cotangents) {
    if (cotangent) operands.push_back(cotangent);
  }
  if (!slots.empty())
    operands = joined(operands, graph::record_results(Op::Cond, backward.inputs, std::move(again)));
  const Tensors outputs = graph::record_results(Op::Cond, operands, std::move(reversed));
  Tensors gradients(backward.inputs.size());
  for (std::size_t i = 0; i < connected.size(); ++i) gradients[connected[i] + 1] = outputs[i];
  return gradients;
}

}  // namespace steppe::autodiff
