// The gradient of a loop that stacks the residuals of all its steps.
#pragma once

#include <atomic>
#include <vector>

#include "graph/scan_parts.h"

namespace steppe::autodiff {

// `cotangents`, `wanted` and the result are as for scan_gradient in backprop.h.
Tensors loop_gradient(const graph::ScanParts& loop, const Tensors& cotangents,
                      const std::vector<bool>& wanted);

struct LoopNeeds {
  // The operands that get a cotangent, in order.
  std::vector<int> reached;
  // The bytes of residuals that each step stacks.
  std::int64_t residual_bytes = 0;
};

// What loop_gradient would need for the same arguments. It records nothing in the caller's graph.
LoopNeeds needs_of_gradient(const graph::ScanParts& loop, const Tensors& cotangents,
                            const std::vector<bool>& wanted);

// The most steps that a While's gradient stacks at once. Tests lower it, so that short loops reach
// the checkpoints.
inline constinit std::atomic<std::int64_t> most_stacked_steps = 1 << 14;

}  // namespace steppe::autodiff
