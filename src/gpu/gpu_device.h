// For code that launches kernels of its own beside a device's programs.
#pragma once

#include "gpu/card.h"
#include "runtime/device.h"

namespace steppe::gpu {

// Returns null for the CPU.
Card* card_of(const runtime::Device& device);

}  // namespace steppe::gpu
