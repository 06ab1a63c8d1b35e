// The prelude of every module: macros for what differs between CUDA and OpenCL C, and the functions
// that kernels share.
#pragma once

#include <string>
#include <vector>

#include "gpu/driver.h"

namespace steppe::gpu {

// Joins the kernels' texts into one module, in which they are named k0, k1 and so on.
std::string module_of(const std::vector<std::string>& kernels, const Traits& traits);

}  // namespace steppe::gpu
