// Summing over a loop's steps, after the loop.
#pragma once

#include <cstdint>

#include "steppe/tensor.h"

namespace steppe::compile {

// The sum of `stack` along its first axis. Its nodes from number `first_id` on are not computed for
// each step where a sum can pass through them: many products become one that is deeper.
Tensor sum_steps(const Tensor& stack, std::uint64_t first_id);

}  // namespace steppe::compile
