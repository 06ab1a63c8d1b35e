// Narrowing (see narrowing.h) of a loop or a branch, so that it computes only a part of its
// results.
#pragma once

#include <optional>
#include <vector>

#include "graph/narrowing.h"

namespace steppe::graph {

// For each of some values, the part that is needed, or null if none of it is.
using Needs = std::vector<std::optional<Window>>;

// The narrowed op: its attributes, the part that it takes of each operand, and the part that it
// gives of each result.
struct PartOfControl {
  Attributes attributes;
  std::vector<Window> operands;
  // Each window holds all that was wanted of its result. A result that was not wanted may have any
  // value.
  std::vector<Window> results;
};

// Null unless the op is a Scan or a Cond, and narrowing at least halves each of its large results.
std::optional<PartOfControl> narrow_control(Op op, const Attributes& attributes,
                                            const Tensors& operands, const Needs& wanted);

}  // namespace steppe::graph
