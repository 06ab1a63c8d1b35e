// Which of a loop step's values to keep for the backward loop.
#pragma once

#include "graph/traverse.h"

namespace steppe::autodiff {

// `needed` are the values of a step that its gradient uses, and `given` the parameters that the
// backward loop gets anyway. Returns values that take few bytes, from which element-wise ops and
// views alone give back the rest.
Tensors choose_residuals(const Tensors& needed, const Tensors& given);

}  // namespace steppe::autodiff
