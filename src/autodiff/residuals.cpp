#include "autodiff/residuals.h"

#include <algorithm>

namespace steppe::autodiff {
namespace {

using graph::key;
using graph::NodeSet;
using graph::Op;

// Bounds the search, which is quadratic.
constexpr std::size_t kMaxCandidates = 64;

bool is_cheap(const Tensor& node) {
  const Op op = node->op == Op::Result ? node->inputs[0]->op : node->op;
  return graph::is_elementwise(op) || graph::is_view(op) || op == Op::Concat || op == Op::Pad ||
         op == Op::Constant || op == Op::Iota || op == Op::CustomGradient;
}

std::int64_t total_bytes(const Tensors& values) {
  std::int64_t bytes = 0;
  for (const Tensor& value : values) bytes += value.spec().bytes();
  return bytes;
}

// Keeps each of `wanted` that cannot be had cheaply from `given` and those kept before it.
Tensors keep(const Tensors& nodes, const NodeSet& wanted, const Tensors& given) {
  NodeSet available;
  for (const Tensor& value : given) available.insert(key(value));
  Tensors kept;
  for (const Tensor& node : nodes) {
    if (available.contains(key(node))) continue;
    const bool recomputable =
        is_cheap(node) && std::all_of(node->inputs.begin(), node->inputs.end(),
                                      [&](const Tensor& x) { return available.contains(key(x)); });
    if (!recomputable && !wanted.contains(key(node))) continue;
    available.insert(key(node));
    if (!recomputable) kept.push_back(node);
  }
  return kept;
}

}  // namespace

Tensors choose_residuals(const Tensors& needed, const Tensors& given) {
  const Tensors nodes = graph::sorted_nodes(needed);
  NodeSet wanted;
  for (Tensor value : needed) {
    while (graph::is_view(value->op) && value->inputs[0].size() <= value.size()) {
      value = value->inputs[0];
    }
    wanted.insert(key(value));
  }
  Tensors best = keep(nodes, wanted, given);

  // One earlier value may stand in for several later ones, as a state does for its masked copies.
  Tensors candidates;
  for (const Tensor& node : nodes) {
    if (node->op == Op::Parameter) candidates.push_back(node);
  }
  for (const Tensor& value : best) {
    if (value->op != Op::Result) candidates = graph::joined(candidates, value->inputs);
  }
  candidates.resize(std::min(candidates.size(), kMaxCandidates));
  for (const Tensor& candidate : candidates) {
    if (!wanted.insert(key(candidate)).second) continue;
    Tensors kept = keep(nodes, wanted, given);
    if (total_bytes(kept) < total_bytes(best)) {
      best = std::move(kept);
    } else {
      wanted.erase(key(candidate));
    }
  }
  return best;
}

}  // namespace steppe::autodiff
