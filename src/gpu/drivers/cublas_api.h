// The calls and constants of cuBLASLt that steppe uses. See cuda_api.h.
#pragma once

#include <array>

#include "gpu/drivers/cuda_api.h"

namespace steppe::gpu::cuda {

// cublasLtMatmulHeuristicResult_t, which begins with the algorithm.
using ChosenProduct = std::array<std::uint64_t, 12>;

#define STEPPE_CUBLAS_CALLS(X)                                                                    \
  X(cublasLtCreate, Status(Object*))                                                              \
  X(cublasLtMatmulDescCreate, Status(Object*, int, int))                                          \
  X(cublasLtMatmulDescSetAttribute, Status(Object, int, const void*, Size))                       \
  X(cublasLtMatmulDescDestroy, Status(Object))                                                    \
  X(cublasLtMatrixLayoutCreate, Status(Object*, int, std::uint64_t, std::uint64_t, std::int64_t)) \
  X(cublasLtMatrixLayoutSetAttribute, Status(Object, int, const void*, Size))                     \
  X(cublasLtMatrixLayoutDestroy, Status(Object))                                                  \
  X(cublasLtMatmulPreferenceCreate, Status(Object*))                                              \
  X(cublasLtMatmulPreferenceSetAttribute, Status(Object, int, const void*, Size))                 \
  X(cublasLtMatmulPreferenceDestroy, Status(Object))                                              \
  X(cublasLtMatmulAlgoGetHeuristic,                                                               \
    Status(Object, Object, Object, Object, Object, Object, Object, int, void*, int*))             \
  X(cublasLtMatmul,                                                                               \
    Status(Object, Object, const void*, const void*, Object, const void*, Object, const void*,    \
           const void*, Object, void*, Object, const void*, void*, Size, Object))

#define STEPPE_CUBLAS_CONSTANTS(X)                                  \
  X(kAsItIs, CUBLAS_OP_N, 0)                                        \
  X(kTransposed, CUBLAS_OP_T, 1)                                    \
  X(kFloat32, CUDA_R_32F, 0)                                        \
  X(kFloat64, CUDA_R_64F, 1)                                        \
  X(kFloat16, CUDA_R_16F, 2)                                        \
  X(kBFloat16, CUDA_R_16BF, 14)                                     \
  X(kSumsInFloat32, CUBLAS_COMPUTE_32F, 68)                         \
  X(kSumsInFloat64, CUBLAS_COMPUTE_64F, 70)                         \
  X(kRoundsToTf32, CUBLAS_COMPUTE_32F_FAST_TF32, 77)                \
  X(kFirstWay, CUBLASLT_MATMUL_DESC_TRANSA, 3)                      \
  X(kSecondWay, CUBLASLT_MATMUL_DESC_TRANSB, 4)                     \
  X(kEpilogue, CUBLASLT_MATMUL_DESC_EPILOGUE, 7)                    \
  X(kBiasAddress, CUBLASLT_MATMUL_DESC_BIAS_POINTER, 8)             \
  X(kAddsBias, CUBLASLT_EPILOGUE_BIAS, 4)                           \
  X(kBatchCount, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, 5)             \
  X(kBatchStride, CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, 6)   \
  X(kMostWorkspace, CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, 1)    \
  X(kWaysToAddParts, CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK, 3) \
  X(kAlignmentOfA, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, 5)   \
  X(kAlignmentOfB, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, 6)   \
  X(kAlignmentOfC, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, 7)   \
  X(kAlignmentOfD, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, 8)   \
  X(kAddsPartsUnrounded, CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE, 2)

STEPPE_CUBLAS_CONSTANTS(STEPPE_DEFINE_CONSTANT)

}  // namespace steppe::gpu::cuda
