// Summing over a loop's steps, after the loop.
#pragma once

#include <cstdint>

#include "steppe/tensor.h"

namespace steppe::compile {

// The sum of `stack` along its first axis. The sum is pushed down through the linear nodes from id
// `first_id` on, so that those are not computed for each step: a stack of products becomes one
// deeper product.
Tensor sum_steps(const Tensor& stack, std::uint64_t first_id);

}  // namespace steppe::compile
