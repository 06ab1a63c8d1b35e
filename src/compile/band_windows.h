// Tiles im2col. A convolution's product copies the windows of its input, which are many times the
// input's size. Row blocks reduce that copy to one image's. Where that is still too large for the
// cache, this pass makes a loop over *bands* of the image, each a few of its lines.
#pragma once

#include <cstdint>

#include "graph/node.h"

namespace steppe::compile {

// `cache_bytes` is for one thread. All `threads` work on each band together.
graph::Graph band_windows(const graph::Graph& graph, std::int64_t cache_bytes, int threads = 1);

}  // namespace steppe::compile
