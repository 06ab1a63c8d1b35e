// Turns a graph into launches.
#pragma once

#include "gpu/builder.h"
#include "lowering/walk.h"

namespace steppe::gpu {

// Emits steps that compute the graph from `parameters` and deliver each result to its sink, none of
// which accumulates.
void lower(Builder& builder, const graph::Graph& graph, const Places& parameters,
           const lowering::Sinks& sinks);

// The first is also for a While. `expand` has made carries of a Scan's sums.
void emit_loop(Builder& builder, const lowering::Control& control);
void emit_cond(Builder& builder, const lowering::Control& control);
void emit_row_blocks(Builder& builder, const lowering::Control& control);

}  // namespace steppe::gpu
