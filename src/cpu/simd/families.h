// The families of kernels that are compiled apart, and which kernels.cpp gathers into a table. The
// build names the instruction set through STEPPE_SET.
#pragma once

#include "cpu/simd/kernels.h"

namespace steppe::cpu::STEPPE_SET {

extern const Kernels kKernels;
extern const TriangleKernels kTriangleKernels;
extern const StoredKernels kStoredKernels;
extern const ByteKernels kByteKernels;

graph::TileLoop function_loop(graph::Op op, DType dtype);
// For bool too.
graph::TileLoop integer_loop(graph::Op op, DType dtype);
ProductSumKernel integer_product_sum(std::int64_t element_bytes);
graph::TileLoop cast_loop(DType from, DType to);
graph::TileLoop move_loop(std::int64_t element_bytes);
void shuffle_pass(const ShufflePass& pass, const ShuffleSource* sources, void* out,
                  std::int64_t out_stride, std::int64_t items);
const AxisKernels* axis_kernels(DType dtype);
const FourierKernels* fourier_kernels(DType dtype);
SmallMatrixKernel small_matrix_kernel(graph::Op op);
void order_rows(const RowOrder& job);

}  // namespace steppe::cpu::STEPPE_SET
