// Finds the codes, scales and zero points that a matrix of weights was made of.
#pragma once

#include <optional>

#include "compile/quantised/integer_codes.h"

namespace steppe::compile {

// Scales or zero points.
struct FactorTable {
  // If a side is looked up by a Gather, the matrix has one entry for each group along that side.
  StridedMatrix matrix;
  // The casts that its entries go through, the last first.
  Tensors casts;
  // The Gather, and its indices along `looked_up_side`.
  Nested lookup;
  StridedMatrix indices;
  int looked_up_side = -1;
};

struct Dequantising {
  StoredCodes codes;
  std::optional<FactorTable> scales, zeros;
  // A further factor for each row or each column, as AWQ has. It is applied to the product's
  // rows or its result, and not to the weights.
  struct Outer {
    graph::Op op;
    StridedMatrix factors;
  };
  std::optional<Outer> outer;

  DType code_dtype() const { return codes.matrix.source.tensor.dtype(); }
  bool is_packed() const { return codes.format.packed_axis != graph::QuantisedDot::kNotPacked; }
  bool is_scaled() const { return scales || zeros; }
  // Records the operands, each where its source is, and brings them into `nest`.
  graph::QuantisedDot operands_in(Nest& nest) const;
};

// Codes are integers from anywhere, or floats that are a parameter, which have no scales.
std::optional<Dequantising> dequantising_of(const MatrixWalk& weights);

// Whether the Cast keeps every value of a byte.
bool keeps_bytes(const Tensor& cast, DType byte);

}  // namespace steppe::compile
