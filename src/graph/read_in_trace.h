// Reading a traced value, which a trace allows while it has runtime::Readings. The runtime defines
// both.
#pragma once

#include "steppe/tensor.h"

namespace steppe::graph {

bool can_read_in_trace();
// Turns one traced integer or boolean into the Data that it is in this call, if that is allowed.
void read_in_trace(const Tensor& value);

}  // namespace steppe::graph
