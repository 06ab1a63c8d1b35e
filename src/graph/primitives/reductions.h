// The plain kernels of the primitives that work along axes. Operands are in C order.
#pragma once

#include <cstddef>
#include <cstdint>

#include "graph/op.h"
#include "steppe/tensor.h"

namespace steppe::graph {

// An array seen as (outer, length, inner), where `length` is the axis worked along.
struct Lanes {
  DType dtype = DType::Float32;
  std::int64_t outer = 1;
  std::int64_t length = 1;
  std::int64_t inner = 1;

  static Lanes along(const TensorSpec& spec, int first_axis, int last_axis);
};

using LaneKernel = void (*)(Op fold, const Lanes& lanes, const std::byte* in, std::byte* out);

// For Reduce, ArgMax or Cumsum.
LaneKernel plain_lane_kernel(Op op);

}  // namespace steppe::graph
