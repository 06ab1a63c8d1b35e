// Writes a Formula as a loop in AVX2, for the System V calling convention.
#pragma once

#include <span>

#include "cpu/jit/fused_loop.h"

namespace steppe::cpu::jit {

// What it can write: ops by the dtype of their last input, and casts and copies.
std::span<const graph::Op> avx2_ops(DType dtype);
bool avx2_converts(DType from, DType to);

std::vector<std::uint8_t> avx2_code(const Formula& formula);

}  // namespace steppe::cpu::jit
