// `recompute` drops values that are too large to keep for all rows. Where one is then made twice
// within a block of rows, and that block's part is small, this pass keeps it after all.
#pragma once

#include <cstdint>

#include "graph/node.h"

namespace steppe::compile {

// A block keeps at most `most_bytes` more than it did.
graph::Graph keep_in_blocks(const graph::Graph& graph, std::int64_t most_bytes);

}  // namespace steppe::compile
