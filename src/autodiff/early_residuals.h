// *Residuals* are the forward values that a loop's gradient needs from every step. If a loss is
// read before its gradient is asked for, its loops run without residuals, and the gradient must run
// them again. On a device where it is worth the memory, the first run stacks the residuals too.
#pragma once

#include <memory>
#include <vector>

#include "graph/traverse.h"

namespace steppe::autodiff {

// The early residuals of one Scan on a tape. The StateLock guards them until `has_gradient` is set.
struct EarlyResiduals {
  // Whether each operand of the Scan needs a gradient.
  std::vector<bool> wanted;
  // Once a gradient has been recorded, early residuals are needless: the compiler merges the
  // gradient's copy of the loop with the original.
  bool has_gradient = false;
  // The stacks, keyed by the body's node that each one stacks.
  graph::NodeMap<Tensor> stacks;
};

// Registers a Scan that will probably be differentiated. This thread's evaluations may fill in the
// result for as long as the caller holds it.
std::shared_ptr<EarlyResiduals> await_gradient(const Tensor& scan, std::vector<bool> wanted);

// Records the stacks of each registered Scan among `nodes`. Returns the values to compute: those
// stacks, and the Scans' own results.
Tensors record_early_residuals(const Tensors& nodes);

}  // namespace steppe::autodiff
