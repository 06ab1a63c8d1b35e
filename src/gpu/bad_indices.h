// How a kernel reports an index that is out of range, without the host having to wait for the
// kernel.
//
// Each host thread has a status buffer on each GPU, which holds the number of the first check that
// failed and the bad index. While a status is set, the kernels of that thread's runs write no
// variable.
#pragma once

#include "gpu/device_context.h"
#include "graph/node.h"

namespace steppe::gpu {

inline constexpr std::int64_t kStatusWords = 3;

// The number, from 1 up, under which this Gather's kernel reports a failure.
int number_check(const graph::Node& gather);

// Both functions need a DeviceContext::Lock.
Address status_of_this_thread(DeviceContext& context);
// Waits for the GPU. If a check has failed, clears the status and throws that check's IndexError.
void throw_if_a_check_failed(DeviceContext& context);

}  // namespace steppe::gpu
