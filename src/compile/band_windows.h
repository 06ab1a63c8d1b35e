// A product copies the windows that it takes, which are many times their source's size. Row blocks
// cut that down to one image. This pass takes an image that is still too large a band at a time.
#pragma once

#include <cstdint>

#include "graph/node.h"

namespace steppe::compile {

// `cache_bytes` is that of each of the threads, which share every band.
graph::Graph band_windows(const graph::Graph& graph, std::int64_t cache_bytes, int threads = 1);

}  // namespace steppe::compile
