// What the compiler works on.
#pragma once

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

// The passes that every device shares. The result computes the same values, up to rounding.
Program optimise(const Program& program);

}  // namespace steppe::compile
