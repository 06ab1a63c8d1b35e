// A *composite node* is a fused op that carries its decomposition, so that a device may give it to
// a library or to a kernel of its own. It is a RowBlocks of one block, with a name. Only a device's
// passes make one, and later passes leave its body as it is. (The composites of ops/ are plain
// functions, and leave no node of their own.)
#pragma once

#include <string>
#include <string_view>

#include "graph/traverse.h"

namespace steppe::graph {

inline bool is_composite(const Node& node) {
  return node.op == Op::RowBlocks && node.attributes.caller != nullptr;
}
inline bool is_composite(const Node& node, std::string_view name) {
  return is_composite(node) && *node.attributes.caller == name;
}

// Gives the results of `decomposition` on the operands. `details` are attributes for the kernel
// that implements the composite.
inline Tensors record_composite(const std::string& name, Graph decomposition, Tensors operands,
                                Attributes details = {}) {
  details.caller = intern(name);
  details.blocks = {.rows = 1,
                    .blocks = 1,
                    .split = {std::vector<int>(operands.size(), kWhole),
                              std::vector<int>(decomposition.results.size(), kPartial)}};
  details.bodies = {share(std::move(decomposition))};
  return record_results(Op::RowBlocks, std::move(operands), std::move(details));
}

}  // namespace steppe::graph
