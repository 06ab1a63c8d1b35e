// A product copies the windows that it takes, which are many times their source's size. Row blocks
// cut that down to one image. This pass takes an image that is still too large a band at a time.
#pragma once

#include <cstdint>

#include "graph/node.h"

namespace steppe::compile {

graph::Graph band_windows(const graph::Graph& graph, std::int64_t cache_bytes);

}  // namespace steppe::compile
