// Seeded random programs, for comparing the compiler with the reference interpreter.
#pragma once

#include <cstdint>

#include "compile/program.h"
#include "graph/array.h"

namespace steppe::testing {

struct RandomProgram {
  compile::Program program;
  graph::Arrays arguments;
};

// From 5 to 60 ops on rows of data and shared weights: views, broadcasts, products, indexing,
// maths across rows, loops and branches. Most also take gradients and update their weights.
RandomProgram random_program(std::uint64_t seed, DType dtype);

}  // namespace steppe::testing
