// A Gather or Scatter of single words that has the same indices for a whole batch, as `take` along
// the last axis does. The step turns the indices into shuffles when it runs.
#pragma once

#include "cpu/steps/index_walk.h"

namespace steppe::cpu {

// Whether the node qualifies. `indices` is the place of its indices. A Scatter qualifies only if it
// adds float32.
bool shuffles_rows(const graph::Node& node, const Place& indices);

// `from` and `to` are matrices with adjacent columns, and a row for each table of the batch. For a
// Scatter, `to` must already hold the base.
void emit_shuffled_rows(Builder& builder, const graph::Node& node, const IndexOperands& indices,
                        const Place& from, const Place& to);

}  // namespace steppe::cpu
