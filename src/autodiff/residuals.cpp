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

NodeSet set_of(const Tensors& nodes) {
  NodeSet set;
  for (const Tensor& node : nodes) set.insert(key(node));
  return set;
}

// Returns those of `wanted` that cheap ops cannot recompute from `given` and from the values kept
// before.
Tensors keep(const Tensors& nodes, const NodeSet& wanted, const Tensors& given) {
  NodeSet available = set_of(given);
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

bool is_branch_without_loops(const Tensor& node) {
  const auto is_plain = [](const Tensor& inner) {
    return inner->attributes.bodies.empty() || is_branch_without_loops(inner);
  };
  return node->op == Op::Cond &&
         std::ranges::all_of(node->attributes.bodies, [&](const auto& body) {
           return std::ranges::all_of(graph::sorted_nodes(body->results), is_plain);
         });
}

}  // namespace

Tensors with_merged_copies(Tensors forward, const Tensors& gradients, bool with_loops) {
  NodeSet known = set_of(forward);
  const auto is_known = [&](const Tensor& node) { return known.contains(key(node)); };
  for (const Tensor& node : graph::sorted_nodes(gradients, is_known)) {
    const Op op = node->op;
    if (is_known(node) || !std::ranges::all_of(node->inputs, is_known)) continue;
    if (op != Op::Result &&
        !(with_loops ? op == Op::Cond || op == Op::Scan : is_branch_without_loops(node)))
      continue;
    known.insert(key(node));
    forward.push_back(node);
  }
  return forward;
}

Tensors choose_residuals(const Tensors& forward, const Tensors& gradients, const Tensors& given) {
  const NodeSet forward_nodes = set_of(forward);
  const auto is_forward = [&](const Tensor& node) { return forward_nodes.contains(key(node)); };
  Tensors needed = graph::sorted_nodes(gradients, is_forward);
  std::erase_if(needed, [&](const Tensor& node) { return !is_forward(node); });
  const Tensors nodes = graph::sorted_nodes(needed);
  NodeSet wanted;
  for (Tensor value : needed) {
    while (graph::is_view(value->op) && value->inputs[0].size() <= value.size()) {
      value = value->inputs[0];
    }
    wanted.insert(key(value));
  }
  Tensors best = keep(nodes, wanted, given);

  // Keeping one earlier value may replace several later ones, as a state does its masked copies. So
  // this tries the parameters and the operands of the kept values, one at a time.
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
