// A persistent kernel that runs all steps of a scan, derived from the scan's body.
//
// row_body.h reduces the body to that of one row, stages.h orders the row's work, and tiling.h
// distributes it over the GPU. A scan runs as separate launches instead if it has an unsupported
// op, if it does not fit the GPU, or if launches would be much faster, as they are for a large
// product of 16-bit floats.
#pragma once

#include "gpu/builder.h"

namespace steppe::gpu {

// Whether a Scan will become one kernel. If so, the passes must leave its Dots as they are.
bool is_one_kernel(const graph::Node& scan, const Traits& traits);

// Returns false, having emitted nothing, if the scan is to run as separate launches. No result may
// overlap an operand.
bool emit_loop_kernel(Builder& builder, const graph::Node& scan, const Places& operands,
                      const Places& results);

}  // namespace steppe::gpu
