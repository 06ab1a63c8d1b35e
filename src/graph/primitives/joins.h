// Where the parts of a Concat lie.
#pragma once

#include <cstdint>
#include <optional>

#include "graph/node.h"

namespace steppe::graph {

// The start of each part along the axis. The list is cached until this thread asks about another
// node, so going through all parts of one node takes linear time.
inline const Shape& starts_of_parts(const Tensor& concat, const Tensors& parts, int axis) {
  thread_local std::optional<std::uint64_t> id;
  thread_local Shape starts;
  if (id == concat->id) return starts;
  id.reset();
  starts.clear();
  std::int64_t end = 0;
  for (const Tensor& part : parts) {
    starts.push_back(end);
    end += part.shape()[axis];
  }
  id = concat->id;
  return starts;
}

}  // namespace steppe::graph
