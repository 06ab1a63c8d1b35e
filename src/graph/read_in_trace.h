// Reading a traced value, which a trace allows while it has runtime::Readings. The runtime defines
// these.
#pragma once

#include "steppe/tensor.h"

namespace steppe::graph {

bool can_read_in_trace();
// Turns one traced integer or boolean into the Data that it is in this call, if that is allowed.
void read_in_trace(const Tensor& value);
// Whether a shape may follow from what is read of `source`: every program would give it the same
// bits.
bool can_read_shape_in_trace(const Tensor& source);
// The length for a padded_range of this int64 count, which is that count unless the trace pads.
std::int64_t read_length_in_trace(const Tensor& count);

// The largest id of a node whose value this thread has read.
inline thread_local std::uint64_t newest_node_read = 0;

}  // namespace steppe::graph
