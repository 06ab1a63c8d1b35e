// Products that read their weights as they are stored, and keep no copy of them.
#pragma once

#include <optional>
#include <string>

#include "cpu/builder.h"
#include "cpu/steps/stored/stored_weights.h"

namespace steppe::cpu {

// Matrices with the same batch axes. The columns of `addend` and `out` are adjacent. With an `a` of
// int8, there is no batch and no addend.
struct StoredProduct {
  Place a;
  WeightPlaces b;
  std::optional<Place> addend;
  Place out;
};

// For a few rows. Each weight is read once, in stored order, and converted in registers.
void emit_streamed_product(Builder& builder, StoredProduct product, const std::string& text);
// Whether that beats tiles, for two matrices of floats.
bool is_worth_streaming(Builder& builder, const Place& a, const Place& b);
// A deeper sum would gather too much rounding error in float32.
inline constexpr std::int64_t kMostStreamedDepth = Patch::kMostPositions;

// For many rows, without a batch or an addend. It converts the weights a block at a time, as it
// packs them for the tile kernels.
void emit_converted_product(Builder& builder, StoredProduct product, const std::string& text);

Place emit_quantised_dot(Builder&, const graph::Node&, const std::vector<Place>& inputs,
                         const Sink*);

}  // namespace steppe::cpu
