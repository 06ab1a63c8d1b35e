// Finds the executable for a piece of pending graph by its structure.
#pragma once

#include <memory>
#include <vector>

#include "graph/node.h"
#include "runtime/device.h"

namespace steppe::runtime {

// The pending nodes behind some values, as one program.
struct PendingProgram {
  // Each after its inputs. They end at Data and Constant nodes.
  Tensors nodes;
  Tensors results;
  // For each result, the Data node of which it is the next value, or an empty Tensor.
  Tensors updates;
  const Device* device = &current_device();
};

struct CachedProgram {
  std::shared_ptr<const Executable> executable;
  // The Data and Constant nodes that it takes as parameters.
  Tensors parameters;
};

// Numbers are compiled in at first. One that comes back with another value becomes a parameter
// from then on, so a changing rate costs one more compilation, not one for each step.
// The caller holds the StateLock.
CachedProgram find_or_compile(const PendingProgram& pending);

}  // namespace steppe::runtime
