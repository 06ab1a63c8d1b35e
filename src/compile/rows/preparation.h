// Rewrites that fuse_rows makes before it looks for regions, so that blocks do not repeat work.
// They leave bodies as they are.
#pragma once

#include <optional>

#include "graph/node.h"

namespace steppe::compile {

// A product copies weights whose axes a transpose has interleaved, as an einsum's may be. This
// makes that copy a node, which stays outside the blocks, so that not every block makes its own.
graph::Graph with_weights_in_order(const graph::Graph& graph);

// Blocks can divide a Scatter's updates among them only if it starts from zeros. So a Scatter with
// several updates for each row of its base has that base added afterwards. Null if there is none.
std::optional<graph::Graph> with_bases_apart(const graph::Graph& graph);
// Undoes that for the Scatters that no region has taken. Where a row has very many updates, the
// separate Add costs next to nothing and stays.
graph::Graph with_bases_joined(const graph::Graph& graph);

}  // namespace steppe::compile
