// A Gather or a Scatter of single words at the same indices for a whole batch, as `take` along the
// last axis is. The indices become shuffles when the step runs.
#pragma once

#include "cpu/steps/index_walk.h"

namespace steppe::cpu {

// `indices` is the place of the node's. A Scatter must add float32.
bool shuffles_rows(const graph::Node& node, const Place& indices);

// Moves rows from one matrix to another, each with a row for every table of the batch and adjacent
// columns. A Scatter's base is in `to` already.
void emit_shuffled_rows(Builder& builder, const graph::Node& node, const IndexOperands& indices,
                        const Place& from, const Place& to);

}  // namespace steppe::cpu
