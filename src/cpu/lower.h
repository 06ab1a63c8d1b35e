// Turns a graph into steps.
#pragma once

#include "cpu/builder.h"
#include "lowering/walk.h"

namespace steppe::cpu {

// Emits steps that compute the graph from `parameters` and deliver each result to its sink.
void lower(Builder& builder, const graph::Graph& graph, const lowering::Places& parameters,
           const lowering::Sinks& sinks);

// The first is also for a While.
void emit_scan(Builder& builder, const lowering::Control& control);
void emit_cond(Builder& builder, const lowering::Control& control);
void emit_row_blocks(Builder& builder, const lowering::Control& control);
// The most blocks that one thread runs.
std::int64_t blocks_of_a_part(const Builder& builder, const graph::BlockLayout& layout);

// A loop asks whether to go on about this often, since asking reads the clock.
inline constexpr double kCyclesBetweenChecks = 200'000;

inline double rough_cycles(const runtime::Work& work) {
  return static_cast<double>(work.product_flops) / 32 + static_cast<double>(work.elements) + 100;
}

}  // namespace steppe::cpu
