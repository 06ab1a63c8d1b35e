// A loop or a branch that computes only a part of its results.
#pragma once

#include <optional>
#include <vector>

#include "graph/narrowing.h"

namespace steppe::graph {

// Null for a value that nothing needs.
using Needs = std::vector<std::optional<Window>>;

struct PartOfControl {
  Attributes attributes;
  std::vector<Window> operands;
  // Each holds all that was wanted of it. One that was not wanted may be anything.
  std::vector<Window> results;
};

// Null unless it is a Scan or a Cond of whose large results at most half is then computed.
std::optional<PartOfControl> narrow_control(Op op, const Attributes& attributes,
                                            const Tensors& operands, const Needs& wanted);

}  // namespace steppe::graph
