// `recompute` drops values that are too large to keep for all rows. Where one is then made twice
// within a block of rows, and that block's part is small, this pass keeps it after all.
#pragma once

#include <cstdint>

#include "graph/node.h"

namespace steppe::compile {

// The values that each block keeps grow by at most `most_bytes`.
graph::Graph keep_in_blocks(const graph::Graph& graph, std::int64_t most_bytes);

}  // namespace steppe::compile
