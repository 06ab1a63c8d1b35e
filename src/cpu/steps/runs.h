// A product's left operand can be read in place even if its axes do not merge into a matrix, as
// with a convolution's windows. Its rows and its depth must each come in evenly spaced runs.
#pragma once

#include <optional>

#include "cpu/steps/matrix_product.h"
#include "graph/primitives/views.h"

namespace steppe::cpu {

// The rows are the axes from `first_row_axis` on, and the depth those from `first_depth_axis` on.
// Returns nothing if the runs are so short or so far apart that a copy (im2col) is faster.
std::optional<OperandInRuns> find_runs(const graph::Layout& layout, int first_row_axis,
                                       int first_depth_axis, std::int64_t element_bytes);

}  // namespace steppe::cpu
