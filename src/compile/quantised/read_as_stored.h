#pragma once

#include "graph/node.h"

namespace steppe::compile {

// Lets products and lookups take weights as they are stored, in place of a whole copy that has been
// cast, unpacked, dequantised or merged with an adapter, also where that copy was made before a
// loop. The products become QuantisedDots.
graph::Graph read_as_stored(const graph::Graph& graph);

}  // namespace steppe::compile
