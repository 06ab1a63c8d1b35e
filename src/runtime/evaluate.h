// Helpers around evaluate(), for the rest of the runtime.
#pragma once

#include <memory>

#include "graph/array.h"
#include "steppe/tensor.h"

namespace steppe::runtime {

// The memory of a Data or Constant node.
std::shared_ptr<graph::Storage> storage_of(const Tensor& known);

}  // namespace steppe::runtime
