// The graph's cheap ops as instructions of a Routine. They give the same bits as the ops' vector
// loops. A lane has 4 or 8 bytes, and holds a bool as all ones or all zeros.
#pragma once

#include <span>

#include "cpu/jit/routine/routine.h"
#include "graph/op.h"
#include "steppe/dtype.h"

namespace steppe::cpu::jit {

// Whether a lane can hold the dtype.
bool fits_lanes(DType dtype);
// Whether VectorOps supports the op for a last input of that dtype, or the cast.
bool has_instructions(graph::Op op, DType dtype);
bool has_instructions(DType from, DType to);

// Adds instructions of one width to a routine.
class VectorOps {
 public:
  VectorOps(Routine& routine, Width width) : routine_(routine), width_(width) {}

  Value apply(graph::Op op, DType dtype, std::span<const Value> in);
  // a * b + c, rounded once.
  Value multiply_add(DType dtype, Value a, Value b, Value c);
  // The width must suit the wider dtype. If `from` is bool, the lanes must already have the size of
  // `to`.
  Value cast(DType from, DType to, Value x);

  // Word i is word from[i] of `x`.
  Value permute(Value x, const Words& from);
  // Word i comes from `if_set` if bit i of `bits` is set.
  Value merge(unsigned bits, Value if_set, Value otherwise);
  // Convert between bools as bytes and as 32-bit lanes. `bytes_of_flags` takes at most four.
  Value flags_of_bytes(Value bytes);
  Value bytes_of_flags(Value flags);

 private:
  Value on_floats(graph::Op op, DType dtype, Value a, Value b);
  Value on_integers(graph::Op op, DType dtype, Value a, Value b);
  Value on_bools(graph::Op op, Value a, Value b);

  Value repeated(DType dtype, std::uint64_t bits);
  Value number(DType dtype, double value);
  Value emit(Vex vex, Value a, Value b, int latency = 2, int immediate = -1);
  Value either_way(Vex vex, Value a, Value b, int latency = 2);
  Value compare(Vex vex, Value a, Value b, int predicate = -1);
  Value select(Value flag, Value if_true, Value if_false);
  Value inverted(Value x);

  Routine& routine_;
  Width width_;
};

}  // namespace steppe::cpu::jit
