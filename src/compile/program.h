// What the compiler works on, and the order of its passes.
#pragma once

#include <cstdint>
#include <functional>
#include <string_view>
#include <vector>

#include "graph/node.h"

namespace steppe::compile {

inline constexpr int kNoParameter = -1;

struct Program {
  graph::Graph graph;
  // For each result, the parameter of which it is the next value, or kNoParameter. Such a pair
  // may share memory when the program runs.
  std::vector<int> updates;
};

// A pass gives a graph with the same parameters that computes the same values, up to rounding.
struct Pass {
  std::string_view name;
  std::function<graph::Graph(const Program&)> run;
};

// The passes that run first, on every device.
std::vector<Pass> common_passes();

// Runs the passes in order and verifies the result.
Program run_passes(Program program, const std::vector<Pass>& passes);

}  // namespace steppe::compile
