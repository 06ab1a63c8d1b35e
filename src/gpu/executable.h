// The Executable that runs a Plan on its GPU.
#pragma once

#include "gpu/device_context.h"
#include "gpu/plan.h"

namespace steppe::gpu {

// `in_place` gives, for each result, the parameter whose slot it shares, or compile::kNoParameter.
// The plan has a slot for each parameter, and then one for each result that shares none.
std::shared_ptr<const runtime::Executable> make_executable(DeviceContext& context,
                                                           const graph::Graph& graph,
                                                           std::vector<int> in_place, Plan plan);

}  // namespace steppe::gpu
