// The gradient of a product whose left operand is repeated values, or a join of some, as in a
// layer on all pairs of a set. Each repeated part is differentiated once, on the sum of its copies'
// cotangents.
#pragma once

#include <functional>
#include <utility>
#include <vector>

#include "autodiff/backprop.h"

namespace steppe::autodiff {

// Values with terms of their cotangents, or none if the Dot has no such operand. The terms skip the
// views and the join in between, for which `may_skip` must hold.
std::vector<std::pair<Tensor, Tensor>> gradient_of_repeated_operand(
    const Recorded& dot, const Tensor& cotangent,
    const std::function<bool(const Tensor&)>& is_active,
    const std::function<bool(const Tensor&)>& may_skip);

}  // namespace steppe::autodiff
