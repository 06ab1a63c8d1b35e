// Placeholders for values whose elements nothing reads, such as the residuals of the branch that is
// not taken.
#pragma once

#include "graph/node.h"
#include "graph/prim.h"

namespace steppe::graph {

// Zeros, which a device need not write anywhere.
inline Tensor unspecified(const TensorSpec& spec) {
  return prim::broadcast(record(Op::Constant, {}, {.dtype = spec.dtype, .unspecified = true}),
                         spec.shape);
}

inline bool is_unspecified(const Tensor& value) {
  const Tensor& source = value->op == Op::Broadcast ? value->inputs[0] : value;
  return source->op == Op::Constant && source->attributes.unspecified;
}

}  // namespace steppe::graph
