// Finds the bytes or nibbles behind a matrix of small integers, however they were unpacked.
#pragma once

#include <optional>

#include "compile/quantised/matrix_walk.h"
#include "graph/primitives/quantised_dot.h"

namespace steppe::compile {

inline bool is_byte(DType dtype) { return dtype == DType::Int8 || dtype == DType::UInt8; }

struct StoredCodes {
  StridedMatrix matrix;
  // Only what concerns packing is set.
  graph::QuantisedDot::Format format;
};

std::optional<StoredCodes> integer_codes_of(const MatrixWalk& walk);
// The walk's own value, if each element of the matrix has one of its own there.
std::optional<StoredCodes> plain_codes_of(const MatrixWalk& walk);

}  // namespace steppe::compile
