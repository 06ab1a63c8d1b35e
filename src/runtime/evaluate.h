// Helpers around evaluate(), for the rest of the runtime.
#pragma once

#include <memory>

#include "graph/array.h"
#include "steppe/tensor.h"

namespace steppe::runtime {

// Compiling more nodes than this at once would take minutes and gigabytes, so they run in pieces.
inline constexpr std::size_t kMaxProgramNodes = 200'000;

// The memory of a Data or Constant node.
std::shared_ptr<graph::Storage> storage_of(const Tensor& known);

}  // namespace steppe::runtime
