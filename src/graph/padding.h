// Lets one graph serve all the lengths, up to a limit, that a selection by a mask may have.
//
// The selection is padded to a fixed length, and the function is traced twice, with two such
// lengths. The axes whose lengths differ between the traces are the padded ones. If every op on
// such an axis has a split along it, its rows are independent, and it is enough to mask the padding
// where rows are added up.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "graph/node.h"

namespace steppe::graph {

// 0, 1, ..., count - 1, and then zeros up to `length`. `count` is an int64 scalar.
Tensor padded_range(const Tensor& count, std::int64_t length);

// The lengths of one padded range in the two traces. They are primes that no other range uses, so
// any multiple of one identifies its range.
struct Padding {
  std::int64_t length;
  std::int64_t other_length;
};

// Rewrites `graph` so that it gives the results that it would without padding, for counts of 2 or
// more. `other` is the second trace. Null if that cannot be proved.
std::optional<Graph> ignoring_padding(const Graph& graph, const Graph& other,
                                      const std::vector<Padding>& paddings);

}  // namespace steppe::graph
