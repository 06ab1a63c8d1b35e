// What a Variable holds, and the assignments that wait to be carried out.
#pragma once

#include <memory>
#include <vector>

#include "steppe/tensor.h"

namespace steppe::graph {

// `stored` and `pending` are guarded by StateLock.
struct VariableState {
  TensorSpec spec;
  bool trainable = true;
  // Always Data.
  Tensor stored;
  // The last value assigned since, or empty.
  Tensor pending;
};

// The variables that have a pending value. Guarded by StateLock.
std::vector<std::weak_ptr<VariableState>>& assigned_variables();

}  // namespace steppe::graph
