// Turns a graph into steps.
#pragma once

#include <vector>

#include "cpu/builder.h"

namespace steppe::cpu {

// Emits steps that compute the graph from `parameters` and deliver each result to its sink.
void lower(Builder& builder, const graph::Graph& graph, const std::vector<Place>& parameters,
           const std::vector<Sink>& sinks);

// For a Scan, Cond or RowBlocks, with a sink or null for each result. Returns the results' places
// as an Emitter does.
std::vector<Place> emit_control(Builder& builder, const graph::Node& node,
                                const std::vector<Place>& inputs,
                                const std::vector<const Sink*>& sinks);

}  // namespace steppe::cpu
