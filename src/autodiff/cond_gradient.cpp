// The gradient of a Cond is a Cond whose branches compute their forward values again.
#include <array>

#include "autodiff/backprop.h"
#include "graph/context.h"
#include "graph/prim.h"
#include "graph/traverse.h"

namespace steppe::autodiff {
namespace {

// The branch's gradient for each of the Cond's operands after the predicate, or empty for none.
graph::Graph differentiate_branch(const graph::Graph& branch, const ControlBackward& backward) {
  Tensors sources = branch.parameters;
  for (std::size_t i = 0; i < sources.size(); ++i) {
    if (!backward.wanted[i + 1]) sources[i] = {};
  }
  Tensors parameters = branch.parameters;
  Tensors seeds;
  for (const Tensor& cotangent : backward.cotangents) {
    seeds.push_back(cotangent ? graph::parameter(cotangent.spec()) : Tensor());
    if (cotangent) parameters.push_back(seeds.back());
  }
  return {parameters, backpropagate(branch.results, seeds, sources)};
}

}  // namespace

Tensors cond_gradient(const ControlBackward& backward) {
  graph::Attributes attributes;
  std::vector<std::size_t> connected;
  {
    const graph::InternalScope internal;
    const std::array branches{differentiate_branch(*backward.attributes.bodies[0], backward),
                              differentiate_branch(*backward.attributes.bodies[1], backward)};
    for (std::size_t i = 0; i + 1 < backward.inputs.size(); ++i) {
      if (branches[0].results[i] || branches[1].results[i]) connected.push_back(i);
    }
    for (const graph::Graph& branch : branches) {
      graph::Graph body{branch.parameters};
      for (const std::size_t i : connected) {
        const Tensor& found = branch.results[i];
        body.results.push_back(found ? found : prim::full_like(branch.parameters[i], 0));
      }
      attributes.bodies.push_back(graph::share(std::move(body)));
    }
  }
  Tensors operands = backward.inputs;
  for (const Tensor& cotangent : backward.cotangents) {
    if (cotangent) operands.push_back(cotangent);
  }
  const Tensors outputs = graph::record_results(graph::Op::Cond, operands, std::move(attributes));
  Tensors gradients(backward.inputs.size());
  for (std::size_t i = 0; i < connected.size(); ++i) gradients[connected[i] + 1] = outputs[i];
  return gradients;
}

}  // namespace steppe::autodiff
