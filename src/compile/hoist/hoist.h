// Moves work out of loops. What needs no carry can be done beforehand for all steps at once, and
// what no carry needs, afterwards. That saves starting it in every step, and costs stacks of the
// values that then enter or leave the loop.
#pragma once

#include <cstdint>

#include "graph/node.h"

namespace steppe::system {
struct Rates;
}

namespace steppe::compile {

// All that the pass knows of a device. Time is counted in the elements that it could stack instead.
struct HoistingCosts {
  static HoistingCosts of_cpu(const system::Rates& rates);
  static HoistingCosts of_gpu();

  // Of an op in one step.
  double start;
  // Whether element-wise ops of one shape share a start.
  bool shares_starts;
  // A shorter loop saves too few starts to pay for those outside it.
  std::int64_t fewest_steps;
  // A product with fewer rows takes about as long as it does to read its weights.
  double enough_rows;
  // How many times the loop's own stacks the further ones may take, to save starts.
  double most_growth;
};

// Replaces each loop that carries nothing, and whose steps have only values of at most
// `most_bytes`, by ops on all steps at once. Such a map is then planned like any other rows.
graph::Graph vectorize_maps(const graph::Graph& graph, double most_bytes);

graph::Graph hoist(const graph::Graph& graph, const HoistingCosts& costs);

}  // namespace steppe::compile
