// Sorts the nodes of a Scan's body into those before the loop, in it and after it.
#pragma once

#include <optional>

#include "compile/hoist/hoist.h"
#include "graph/loop_dependence.h"

namespace steppe::compile {

// Whether one node can do its work for all steps.
bool can_leave_loop(const Tensor& node);
// Whether the node cannot leave this particular loop.
bool must_stay_in_loop(const Tensor& node, const graph::LoopDependence& dependence);

// The time that each step saves if the node leaves, before the cost of any stack.
double saving_of(const Tensor& node, const graph::LoopDependence& dependence,
                 const HoistingCosts& costs);

struct Placement {
  // The body's values that are computed before the loop, and those that the loop stacks for the
  // work after it.
  Tensors new_xs, new_ys;
  // The ys and sums that are completed outside the loop, even if only by adding up their stack.
  graph::NodeSet leaving;
  // Whether a product or a scatter is done afterwards, which a sum over the steps can join.
  bool has_late_sums = false;
};

// Null unless hoisting pays.
std::optional<Placement> place_nodes(const graph::ScanParts& scan, const HoistingCosts& costs);

}  // namespace steppe::compile
