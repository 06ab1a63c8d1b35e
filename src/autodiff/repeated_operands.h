// The gradient of a product whose left operand is a broadcast, or a concatenation with broadcast
// parts, as in a layer that is applied to all pairs of a set. Each broadcast part is differentiated
// once, on the sum of its copies' cotangents.
#pragma once

#include <functional>
#include <utility>
#include <vector>

#include "autodiff/backprop.h"

namespace steppe::autodiff {

// Returns pairs of a value and a term of its cotangent, or nothing if the Dot has no such operand.
// The terms go straight to the values behind the broadcasts, skipping the views and the Concat in
// between. `may_skip` says whether a node may be left without its own cotangent.
std::vector<std::pair<Tensor, Tensor>> gradient_of_repeated_operand(
    const Recorded& dot, const Tensor& cotangent,
    const std::function<bool(const Tensor&)>& is_active,
    const std::function<bool(const Tensor&)>& may_skip);

}  // namespace steppe::autodiff
