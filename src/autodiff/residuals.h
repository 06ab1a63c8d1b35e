// Which of a body's values to keep for the body that runs backwards.
#pragma once

#include "graph/traverse.h"

namespace steppe::autodiff {

// `forward` are the nodes of a body, and `given` those of them that its `gradients` get anyway.
// Returns values that take few bytes, from which element-wise ops and views alone give back the
// others that the gradients use.
Tensors choose_residuals(const Tensors& forward, const Tensors& gradients, const Tensors& given);

// `forward`, and the copies of its Conds that give `gradients` their residuals. As forward nodes
// these merge with their originals, and do not run again. With `with_loops`, so do Scans and the
// Conds that hold any.
Tensors with_merged_copies(Tensors forward, const Tensors& gradients, bool with_loops);

}  // namespace steppe::autodiff
