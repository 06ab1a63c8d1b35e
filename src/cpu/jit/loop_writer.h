// Writes a Formula as a loop in AVX2 or AVX-512, for the System V calling convention.
#pragma once

#include <span>

#include "cpu/jit/fused_loop.h"

namespace steppe::cpu::jit {

// What the writer supports: ops, by the dtype of their last input, and casts and copies.
std::span<const graph::Op> fusable_ops(DType dtype);
bool is_fusable_cast(DType from, DType to);

std::vector<std::uint8_t> write_loop(const Formula& formula, int vector_bytes);

}  // namespace steppe::cpu::jit
