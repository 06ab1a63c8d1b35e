// One kernel for all steps of a scan, derived from its body.
//
// row_body.h reduces the body to one row's, stages.h orders that row's work, and tiling.h lays it
// over the card. A scan is left to launches if it has an op that stages do not know, if the card
// has no room, or if launches would be much faster: a large product of 16-bit floats, for one.
#pragma once

#include "gpu/builder.h"

namespace steppe::gpu {

// Whether a Scan would be one kernel. Its Dots must then be left as they are.
bool is_one_kernel(const graph::Node& scan, const Traits& traits);

// Gives false, having emitted nothing, if the scan is left to launches. No result may overlap an
// operand.
bool emit_loop_kernel(Builder& builder, const graph::Node& scan, const Places& operands,
                      const Places& results);

}  // namespace steppe::gpu
