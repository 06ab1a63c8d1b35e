// For code that launches kernels of its own beside a device's programs.
#pragma once

#include "gpu/device_context.h"
#include "runtime/device.h"

namespace steppe::gpu {

// Returns null for the CPU.
DeviceContext* context_of(const runtime::Device& device);

}  // namespace steppe::gpu
