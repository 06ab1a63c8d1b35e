// A scan's body for one of its rows, in the few forms that a loop's kernel knows.
#pragma once

#include <optional>

#include "gpu/driver.h"
#include "graph/traverse.h"

namespace steppe::gpu {

// What a register or an array holds a dtype as.
inline DType widened(DType dtype) { return is_half(dtype) ? DType::Float32 : dtype; }

// Its nodes are views, element-wise ops, Concat, Pad, Gather, Reduce and Dot. A Dot is a vector
// times a matrix of weights, which are the same for all rows and steps. No Reduce is both long and
// the work of few threads.
struct RowBody {
  std::int64_t rows = 1;
  // Of the scan's operands and results. Each row has its own copy of a carry that is not cut.
  graph::Split split;
  graph::ScanLayout layout;
  graph::Graph graph;

  // Its position among the parameters, or their number.
  int position_of(const Tensor& node) const;
  bool is_carry(const Tensor& node) const;
  // An x, an invariant, a Constant or an Iota: any thread can have any of its elements.
  bool is_given(const Tensor& node) const { return node->inputs.empty() && !is_carry(node); }
};

// The numbers of rows that are worth trying for a Scan, best first and ending with 1. None if it
// has an op that no loop's kernel has.
std::vector<std::int64_t> row_counts(const graph::Node& scan, const Traits& traits);
// Null if a step mixes the rows, or adds them up.
std::optional<RowBody> row_body(const graph::Node& scan, std::int64_t rows);

}  // namespace steppe::gpu
