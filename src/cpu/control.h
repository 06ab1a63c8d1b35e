// The steps that run other steps.
#pragma once

#include "cpu/builder.h"
#include "lowering/walk.h"
#include "system/machine.h"

namespace steppe::cpu {

// `emit_scan` takes a Scan or a While.
void emit_scan(Builder& builder, lowering::Control& control);
void emit_cond(Builder& builder, lowering::Control& control);
void emit_row_blocks(Builder& builder, lowering::Control& control);
// The most blocks that add into one copy of a sum.
std::int64_t blocks_of_a_strand(const Builder& builder, const graph::Node& row_blocks);

// A loop checks for interrupts after about this many cycles, since a check reads the clock. An
// estimate, of under 0.1 ms.
inline constexpr double kCyclesBetweenChecks = 200'000;

inline double rough_cycles(const runtime::Work& work) {
  return static_cast<double>(work.product_flops) / system::rates().flops +
         static_cast<double>(work.elements) + 100;
}

}  // namespace steppe::cpu
