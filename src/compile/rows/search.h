// Looks for the ways to run a graph in row blocks.
#pragma once

#include <vector>

#include "compile/rows/regions.h"

namespace steppe::compile {

struct RowPlan {
  Sharding sharding;
  std::vector<Region> regions;
  double cycles_saved = 0;
};

// Tries the shardings that spread from the costliest nodes and from the largest values. Returns the
// plans that save any time, best first.
std::vector<RowPlan> find_row_plans(const graph::Graph& graph, const std::vector<int>& updates,
                                    const Target& target);

}  // namespace steppe::compile
