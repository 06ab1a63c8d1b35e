// The gradient of a Call is derived once, as a graph that computes the forward values again. Where
// the Call and its gradient end up in one program, the compiler merges the two copies of those
// values.
#include "autodiff/backprop.h"
#include "graph/calls.h"
#include "graph/context.h"
#include "graph/flat_roots.h"
#include "graph/state_lock.h"

namespace steppe::autodiff {
namespace {

graph::Callee::Gradient differentiate_callee(const graph::Callee& callee,
                                             const ControlBackward& backward) {
  const graph::InternalScope internal;
  graph::Graph body{callee.parameters};
  Tensors sources = callee.parameters;
  for (std::size_t i = 0; i < sources.size(); ++i) {
    if (!backward.wanted[i]) sources[i] = {};
  }
  Tensors seeds;
  for (const Tensor& cotangent : backward.cotangents) {
    seeds.push_back(cotangent ? graph::parameter(cotangent.spec()) : Tensor());
    if (cotangent) body.parameters.push_back(seeds.back());
  }
  const Tensors found = backpropagate(callee.results, seeds, sources);
  std::vector<std::size_t> operands;
  for (std::size_t i = 0; i < found.size(); ++i) {
    if (!found[i]) continue;
    operands.push_back(i);
    body.results.push_back(found[i]);
  }
  return {graph::OutlinedGraph(std::move(body), 0), std::move(operands)};
}

}  // namespace

Tensors call_gradient(const ControlBackward& backward) {
  std::vector<bool> kind = backward.wanted;
  Tensors operands = backward.inputs;
  for (const Tensor& cotangent : backward.cotangents) {
    kind.push_back(static_cast<bool>(cotangent));
    if (cotangent) operands.push_back(cotangent);
  }
  kind.push_back(graph::wants_flat_roots);
  const graph::Callee& callee = graph::callee_of(backward.attributes);
  graph::StateLock lock;
  auto known = callee.gradients.find(kind);
  if (known == callee.gradients.end())
    known = callee.gradients.emplace(kind, differentiate_callee(callee, backward)).first;
  lock.release();
  const Tensors found = known->second.outlined.record(operands);
  Tensors gradients(backward.inputs.size());
  for (std::size_t i = 0; i < found.size(); ++i) gradients[known->second.operands[i]] = found[i];
  return gradients;
}

}  // namespace steppe::autodiff
