// The step that runs a chain of single numbers, for which starting a vector loop would cost several
// times the arithmetic.
#pragma once

#include "cpu/steps/chain.h"

namespace steppe::cpu {

bool is_scalar_chain(const Shape& shape, const std::vector<Chain::Value>& values);

// It gives the same bits as the vector loops.
std::unique_ptr<Step> scalar_step(Builder& builder, const std::vector<Chain::Value>& values,
                                  const std::vector<Chain::Instruction>& instructions);

}  // namespace steppe::cpu
