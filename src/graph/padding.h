// Lets one graph serve all the lengths, up to a limit, that a selection by a mask may have.
//
// The function is traced twice, with two paddings. The axes whose lengths then differ are the
// padded ones. If every op on them has a split along them, its rows are independent, and it is
// enough to leave the padding out where rows are added up.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "graph/node.h"

namespace steppe::graph {

// 0, 1, ..., count - 1, and then zeros up to `length`. `count` is an int64 scalar.
Tensor padded_range(const Tensor& count, std::int64_t length);

// The lengths of one such range in the two traces. They are primes, and those of no other range.
struct Padding {
  std::int64_t length;
  std::int64_t other_length;
};

// `graph` as if each of its ranges had no padding, for counts from 2 on. None if that is not sure.
std::optional<Graph> ignoring_padding(const Graph& graph, const Graph& other,
                                      const std::vector<Padding>& paddings);

}  // namespace steppe::graph
