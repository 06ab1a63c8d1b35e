// Chooses the *residuals* of a loop's or a branch's body: the forward values that are kept for the
// backward body.
#pragma once

#include "graph/traverse.h"

namespace steppe::autodiff {

// `forward` are the nodes of the body, `gradients` are the results of the backward body, and
// `given` are the forward nodes that the backward body gets anyway. Returns values that take few
// bytes, and from which element-wise ops and views alone recompute all else that the gradients use.
Tensors choose_residuals(const Tensors& forward, const Tensors& gradients, const Tensors& given);

// The gradient of a nested Cond records a copy of that Cond to get its residuals. This returns
// `forward` with those copies added: as forward nodes the compiler merges them with their
// originals, so they do not run again. Scans, and Conds that contain loops, are added only
// `with_loops`.
Tensors with_merged_copies(Tensors forward, const Tensors& gradients, bool with_loops);

}  // namespace steppe::autodiff
