// For front ends whose values can leave for another library, where no tape can follow them.
#pragma once

#include <string>

#include "steppe/tensor.h"

namespace steppe::autodiff {

// Whether a tape that is recording on this thread follows `x`.
bool needs_gradient(const Tensor& x);
// Makes every tape that follows `x` throw Error(reason) in place of any gradient, until it is
// reset.
void invalidate_gradients(const Tensor& x, const std::string& reason);

}  // namespace steppe::autodiff
