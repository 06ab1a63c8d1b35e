// Any totals of scores can be had by sweeps, one after another. These identities of a softmax save
// three of attention's six.
#pragma once

#include "gpu/sweeps/scores.h"

namespace steppe::gpu {

// Positions among the totals: a maximum of x, and the sum of exp(x - maximum).
struct Softmax {
  std::size_t maximum, sum;
};

std::vector<Softmax> softmaxes_in(const Scores& scores);

// The results of a running sweep: the maximum, the sum and `products`. Nothing unless those are
// linear in the exponential. `is_free` says if a Parameter can be had before the maximum.
std::optional<Tensors> running_results(const Scores& scores, const Softmax& softmax,
                                       const std::vector<std::size_t>& products,
                                       const std::function<bool(const Tensor&)>& is_free);

// The sum over a row of w * (a . b) is a . (w b). So where w b is another of the totals, no sweep
// is needed: a softmax's gradient follows from attention's result and that one's gradient.
struct Shortcut {
  std::size_t product;
  // The total from the product's result.
  std::function<Tensor(const Tensor&)> value;
};
std::optional<Shortcut> shortcut_to(const Scores& scores, std::size_t total);

// Multiplies by the reciprocal of each softmax's sum, which is at least 1, in place of dividing.
Tensors with_reciprocals(const Tensors& results, const Scores& scores,
                         const std::vector<Softmax>& softmaxes);

}  // namespace steppe::gpu
