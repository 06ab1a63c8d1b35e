// Reading the value of a symbolic tensor while it is being traced. That is allowed only where the
// trace has a runtime::Readings (see runtime/readings.h). The runtime defines these functions.
#pragma once

#include "steppe/tensor.h"

namespace steppe::graph {

bool can_read_in_trace();
// Turns one traced integer or boolean into the Data that it is in this call, if that is allowed.
void read_in_trace(const Tensor& value);
// Whether a shape may depend on what is read from `source`. That needs a value free of rounding, so
// that every program which computes it gets the same bits.
bool can_read_shape_in_trace(const Tensor& source);
// The length to give a padded_range of this int64 count. It is the count itself unless the trace
// uses padding.
std::int64_t read_length_in_trace(const Tensor& count);

// The largest id of a node whose value this thread has read.
inline thread_local std::uint64_t newest_node_read = 0;

}  // namespace steppe::graph
