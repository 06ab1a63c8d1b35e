// Whether a program fits in the memory that the process may use, or that a GPU has free.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "runtime/device.h"

namespace steppe::runtime {

// The bytes that a run needs: its parameters, the results that do not replace a parameter, and its
// workspace.
std::int64_t memory_need(const compile::Program& program, const Executable& executable);

// Such as "12.5 MB".
std::string megabytes(std::int64_t bytes);
// A line for each of the kinds of tensor that take most, each starting with a line break.
std::string list_largest(const std::vector<TensorUse>& tensors);

// The limit for a program on this device: what the device can give now, capped by
// config::memory_limit() on the CPU, and on a GPU if the user has set that.
std::int64_t memory_limit_on(const Device& device);

// Throws MemoryError, naming the need, the limit and the largest tensors.
[[noreturn]] void refuse_for_memory(const compile::Program& program, const Executable& executable,
                                    const Device& device, std::int64_t limit);

}  // namespace steppe::runtime
