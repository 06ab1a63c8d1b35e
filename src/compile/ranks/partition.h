// Makes one rank's part of a step that was recorded for the whole batch.
#pragma once

#include <cstddef>
#include <cstdint>

#include "graph/node.h"

namespace steppe::compile {

// The rows [first, first + count) of `rows`. They may be none.
struct RankRows {
  std::int64_t rows = 0;
  std::int64_t first = 0;
  std::int64_t count = 0;
  // Set on exactly one rank. Only its partial sums include the terms that all ranks have whole.
  bool is_leader = false;
};

// The first `arguments` parameters become the rank's rows of them. Where all ranks run their part,
// each gets the results of the whole graph.
graph::Graph partition(const graph::Graph& graph, std::size_t arguments, const RankRows& own);

}  // namespace steppe::compile
