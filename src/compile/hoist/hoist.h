// Moves work out of loops. Ops that need no carry can run before the loop for all steps at once,
// and ops that no carry needs can run after it. That saves starting them in every step. It costs
// *stacks*, which hold a value of every step, for what then enters or leaves the loop.
#pragma once

#include <cstdint>

#include "graph/node.h"

namespace steppe::system {
struct Rates;
}

namespace steppe::compile {

// All that the pass knows of a device. The unit of time is that of stacking one element.
struct HoistingCosts {
  static HoistingCosts of_cpu(const system::Rates& rates);
  static HoistingCosts of_gpu();

  // The time to start one op in one step.
  double start;
  // Whether element-wise ops of one shape share a start.
  bool shares_starts;
  // In a shorter loop, the starts that are saved do not pay for those that are added outside it.
  std::int64_t fewest_steps;
  // A product with fewer rows takes about as long as it does to read its weights.
  double enough_rows;
  // The new stacks may take this many times the bytes of the loop's own.
  double most_growth;
};

// Replaces each loop that carries nothing, and whose steps have only values of at most
// `most_bytes`, by ops on all steps at once. Such a map is then planned like any other rows.
graph::Graph vectorize_maps(const graph::Graph& graph, double most_bytes);

graph::Graph hoist(const graph::Graph& graph, const HoistingCosts& costs);

}  // namespace steppe::compile
