// The step of a matrix product: what it packs and when, and how threads share it.
#pragma once

#include <optional>
#include <string>

#include "cpu/builder.h"
#include "cpu/steps/matrix_product.h"

namespace steppe::cpu {

// Matrices with the same batch axes. The columns of `addend` and `out` are adjacent.
struct ProductPlaces {
  Place a, b;
  std::optional<Place> addend;
  Place out;
  // Whether `out` is the addend too, and is read only after the innermost loop.
  bool accumulates;
  // With these, the last two strides of `a` are those within a run, and it is never of 16 bits.
  std::optional<OperandInRuns> a_runs;
};

void emit_product_step(Builder& builder, ProductPlaces places, const std::string& text);

}  // namespace steppe::cpu
