// Any totals of scores can be computed by one sweep after another. The identities of a softmax that
// this file applies save three of attention's six sweeps.
#pragma once

#include "gpu/sweeps/scores.h"

namespace steppe::gpu {

// The indices of two totals: a maximum of x, and the sum of exp(x - maximum).
struct Softmax {
  std::size_t maximum, sum;
};

std::vector<Softmax> softmaxes_in(const Scores& scores);

// The results of an online sweep: the maximum, the sum and the `products`. Returns nothing unless
// the products are linear in the exponential. `is_free` says whether a Parameter is available
// before the maximum is.
std::optional<Tensors> online_results(const Scores& scores, const Softmax& softmax,
                                      const std::vector<std::size_t>& products,
                                      const std::function<bool(const Tensor&)>& is_free);

// A total that follows from another without a sweep. The sum over a row of w * (a . b) equals a .
// (w b), and w b may be another of the totals. So the row sums of a softmax's gradient follow from
// attention's result and the gradient of that result.
struct Shortcut {
  std::size_t product;
  // Computes the total from the product's result.
  std::function<Tensor(const Tensor&)> value;
};
std::optional<Shortcut> shortcut_to(const Scores& scores, std::size_t total);

// Replaces each division by a softmax's sum, which is at least 1, by a multiplication with its
// reciprocal.
Tensors with_reciprocals(const Tensors& results, const Scores& scores,
                         const std::vector<Softmax>& softmaxes);

}  // namespace steppe::gpu
