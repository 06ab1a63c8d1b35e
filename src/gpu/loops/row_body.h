// A scan's body for one row of its batch, rewritten into the few forms that a loop's kernel
// supports.
#pragma once

#include <optional>

#include "gpu/driver.h"
#include "graph/traverse.h"

namespace steppe::gpu {

// The dtype in which registers and shared arrays hold a value.
inline DType widened(DType dtype) { return is_half(dtype) ? DType::Float32 : dtype; }

// The graph has only views, element-wise ops, Concat, Pad, Gather, Reduce and Dot. A Dot is a
// vector times a matrix of weights that are the same for all rows and steps. A long Reduce with few
// results has been split in two, so that many threads share it.
struct RowBody {
  std::int64_t rows = 1;
  // The axis of the rows in each of the scan's operands and results. Each row has its own copy of a
  // carry that has no such axis.
  graph::Split split;
  graph::ScanLayout layout;
  graph::Graph graph;

  // The node's index among the parameters, or their count if it is not one.
  int position_of(const Tensor& node) const;
  bool is_carry(const Tensor& node) const;
  // Whether the node is an x, an invariant, a Constant or an Iota. Any thread can read any element
  // of those.
  bool is_given(const Tensor& node) const { return node->inputs.empty() && !is_carry(node); }
};

// The candidates for a Scan's number of rows, best first and ending with 1. Empty if its body has
// an op that a loop's kernel does not support.
std::vector<std::int64_t> row_counts(const graph::Node& scan, const Traits& traits);
// Returns nothing if a step mixes the rows, or sums over them.
std::optional<RowBody> row_body(const graph::Node& scan, std::int64_t rows);

}  // namespace steppe::gpu
