// The kernels of the instruction set in use.
#pragma once

#include <string_view>

#include "cpu/simd/kernels.h"
#include "graph/node.h"

namespace steppe::cpu {

const Kernels& kernels();
// Throws ValueError, in the name of `setting`, if this machine has no such instruction set.
const InstructionSet* instruction_set_named(std::string_view name, std::string_view setting);
// Applies to programs that are compiled from now on. The set must outlive them.
void use_instruction_set(const InstructionSet& set);
// Null unless the dtype is float32 or float64.
const FoldKernels* fold_kernels(DType dtype);
// Null unless the dtype is a float.
const ProductKernels* product_kernels(DType dtype);
const ProductKernels* product_kernels_of(const Kernels& all, DType dtype);

// The dtype in which a chain computes an op on operands of `dtype`. That is `dtype` itself, or a
// wider one if only the wider one has a vector loop.
DType dtype_of_loop(graph::Op op, DType dtype);
// The vector loop where there is one, and else the plain one. Column strides must be 0 or 1.
graph::TileLoop elementwise_loop(graph::Op op, DType dtype);
graph::TileLoop cast_loop(DType from, DType to);

}  // namespace steppe::cpu
