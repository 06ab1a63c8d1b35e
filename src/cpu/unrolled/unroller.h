// Writes a whole loop, with the loops and branches inside it, as one routine. It does not touch the
// Builder, so that a loop can be written in several ways and the best one kept.
#pragma once

#include "cpu/unrolled/small_value.h"
#include "lowering/walk.h"

namespace steppe::cpu::unrolled {

struct UnrolledLoop {
  // Memory of the program. Its address must be stored in `word` when the routine starts.
  struct Argument {
    lowering::Place place;
    int word;
    // Whether the routine needs a copy in C order.
    bool is_copied = false;
  };
  // A node that runs as its ordinary step. Each of its values has a place, or else is in the frame.
  struct StepCall {
    const graph::Node* node;
    SmallValues inputs;
    SmallValue result;
    // The callback's number. Its function is filled in when the step is emitted.
    int callback;
    std::int64_t times;
  };

  Lanes lanes;
  std::vector<Argument> arguments;
  std::vector<StepCall> calls;
  // Excludes the work of `calls`.
  runtime::Work work;
  DType product_dtype = DType::Float32;
};

// For a Scan or a While whose places have been assigned. Throws Unsuitable.
UnrolledLoop unroll(const lowering::Control& control, int vector_bytes, int fewest_packed);

}  // namespace steppe::cpu::unrolled
