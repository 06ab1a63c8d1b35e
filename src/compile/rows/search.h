// Looks for the ways to cut a graph in row blocks.
#pragma once

#include <vector>

#include "compile/rows/regions.h"

namespace steppe::compile {

struct RowPlan {
  Sharding sharding;
  std::vector<Region> regions;
  double cycles_saved = 0;
};

// Tries the cuts of the heaviest nodes and of the largest values. Returns those that save
// anything, best first.
std::vector<RowPlan> find_row_plans(const graph::Graph& graph, const std::vector<int>& updates,
                                    const Machine& machine);

}  // namespace steppe::compile
