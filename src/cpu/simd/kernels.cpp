// One instruction set's table of kernels.
#include "cpu/simd/kernels.h"

#include "cpu/simd/arithmetic.h"
#include "cpu/simd/families.h"
#include "cpu/simd/pack.h"
#include "cpu/simd/pairs.h"
#include "cpu/simd/product.h"
#include "cpu/simd/rows.h"
#include "cpu/simd/sampling.h"
#include "cpu/simd/windows.h"

namespace steppe::cpu {
namespace {

template <class T>
constexpr FoldKernels kFolds = {kLanes<T>,          sum_products<T>, pick_at_max<T>, add_at_max<T>,
                                multiply_column<T>, multiply_row<T>, fold_rows<T>};

template <class Format, class T = typename OneALane<Format>::Lane>
constexpr ProductKernels kProducts = {kLanes<T>,
                                      kPanelVectors,
                                      sizeof(typename Format::Stored),
                                      sizeof(T),
                                      1,
                                      multiply_panel<PlainArithmetic<T>>,
                                      pack<OneALane<Format>>,
                                      spin_multiply_adds<PlainArithmetic<T>>};

TileLoop elementwise_loop(Op op, DType dtype) {
  if (dtype != DType::Float32 && dtype != DType::Float64)
    return STEPPE_SET::integer_loop(op, dtype);
  const TileLoop loop = dtype == DType::Float32 ? float_loop<float>(op) : float_loop<double>(op);
  return loop != nullptr ? loop : STEPPE_SET::function_loop(op, dtype);
}

ProductSumKernel product_sum(DType dtype) {
  if (dtype == DType::Float32) return sum_products<float>;
  return dtype == DType::Float64 ? sum_products<double>
                                 : STEPPE_SET::integer_product_sum(size_of(dtype));
}

}  // namespace

const Kernels STEPPE_SET::kKernels = {elementwise_loop,
                                      pair_loop,
                                      cast_loop,
                                      axis_kernels,
                                      fourier_kernels,
                                      small_matrix_kernel,
                                      product_sum,
                                      kFolds<float>,
                                      kFolds<double>,
                                      kProducts<PlainFormat<float>>,
                                      kProducts<PlainFormat<double>>,
                                      kProducts<Float16Format>,
                                      kProducts<BFloat16Format>,
                                      kSampling,
                                      order_rows,
                                      shuffle_pass,
                                      &kTriangleKernels,
                                      &kStoredKernels,
                                      &kByteKernels};

}  // namespace steppe::cpu
