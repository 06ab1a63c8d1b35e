// Stands in for cuBLAS, under NVIDIA's own declarations. It checks a product's arguments by the
// manual's rules, and computes it, by columns as cuBLAS does.
#include <cublas_v2.h>

#include <algorithm>
#include <bit>

#include "device/calls.h"
#include "memory.h"
#include "settings.h"
#include "streams.h"

struct cublasContext {
  CUstream stream = nullptr;
  bool has_workspace = false;
};

namespace {

using namespace emulator;

struct Matrix {
  const void* data;
  cudaDataType type;
  bool is_transposed;
  long long leading, stride, rows, columns;

  long long size() const { return type == CUDA_R_64F ? 8 : type == CUDA_R_32F ? 4 : 2; }
  long long at(long long batch, long long row, long long column) const {
    return batch * stride + (is_transposed ? row * leading + column : column * leading + row);
  }
  bool is_valid(int batch) const {
    return stride != 0 && leading >= (is_transposed ? columns : rows) &&
           std::bit_cast<CUdeviceptr>(data) % size() == 0 &&
           lies_in(Space::Device, data, (at(batch - 1, rows - 1, columns - 1) + 1) * size());
  }
  bool suits_tensor_cores() const {
    return (std::bit_cast<CUdeviceptr>(data) | leading * size() | stride * size() |
            (is_transposed ? columns : rows) * size()) %
               16 ==
           0;
  }

  double get(long long index) const {
    if (type == CUDA_R_64F) return static_cast<const double*>(data)[index];
    if (type == CUDA_R_32F) return static_cast<const float*>(data)[index];
    const unsigned short bits = static_cast<const unsigned short*>(data)[index];
    return type == CUDA_R_16F ? widen_float16(bits) : widen_bfloat16(bits);
  }
  void set(long long index, double value) const {
    void* const out = const_cast<void*>(data);
    if (type == CUDA_R_64F) {
      static_cast<double*>(out)[index] = value;
    } else if (type == CUDA_R_32F) {
      static_cast<float*>(out)[index] = value;
    } else {
      static_cast<unsigned short*>(out)[index] =
          type == CUDA_R_16F ? round_to_float16(value) : round_to_bfloat16(value);
    }
  }
};

struct Product {
  Matrix a, b, c;
  int batch;
  double alpha, beta;
  bool rounds_to_tf32;

  template <class T>
  T operand(const Matrix& x, long long index) const {
    if (!rounds_to_tf32 || x.type != CUDA_R_32F) return x.get(index);
    const auto bits = std::bit_cast<unsigned>(static_cast<float>(x.get(index)));
    return bits << 1 >= 0xFF000000 ? x.get(index)
                                   : std::bit_cast<float>((bits + 0x1000) & ~0x1FFFU);
  }

  // Like a card, it sums a long axis in pieces, which loses less than one running sum would.
  template <class T>
  void compute(int matrix) const {
    constexpr long long kPiece = 64;
    std::vector<T> left(a.rows * a.columns), sums(c.rows), piece(c.rows);
    for (long long k = 0; k < a.columns; ++k) {
      for (long long i = 0; i < a.rows; ++i)
        left[k * a.rows + i] = operand<T>(a, a.at(matrix, i, k));
    }
    for (long long column = 0; column < c.columns; ++column) {
      std::ranges::fill(sums, 0);
      for (long long first = 0; first < a.columns; first += kPiece) {
        std::ranges::fill(piece, 0);
        for (long long k = first; k < std::min(first + kPiece, a.columns); ++k) {
          const T right = operand<T>(b, b.at(matrix, k, column));
          for (long long i = 0; i < c.rows; ++i) piece[i] += left[k * a.rows + i] * right;
        }
        for (long long i = 0; i < c.rows; ++i) sums[i] += piece[i];
      }
      for (long long i = 0; i < c.rows; ++i) {
        const long long index = c.at(matrix, i, column);
        c.set(index, beta == 0 ? alpha * sums[i] : alpha * sums[i] + beta * c.get(index));
      }
    }
  }

  void operator()() const {
    for (int matrix = 0; matrix < batch && settings().runs_kernels; ++matrix)
      a.type == CUDA_R_64F ? compute<double>(matrix) : compute<float>(matrix);
  }
};

bool is_supported(cudaDataType a, cudaDataType b, cudaDataType c, cublasComputeType_t sums) {
  if (a != b || (a == CUDA_R_16BF && settings().architecture < 80)) return false;
  if (a == CUDA_R_64F) return c == a && sums == CUBLAS_COMPUTE_64F;
  if (sums == CUBLAS_COMPUTE_32F_FAST_TF32) return a == CUDA_R_32F && c == a;
  return sums == CUBLAS_COMPUTE_32F && (c == a || c == CUDA_R_32F);
}

}  // namespace

extern "C" {

// Of 16-bit products: all, and those that miss the alignment that tensor cores want.
int fake_half_products = 0;
int fake_misaligned_products = 0;

cublasStatus_t cublasCreate(cublasHandle_t* handle) {
  *handle = new cublasContext;
  return CUBLAS_STATUS_SUCCESS;
}
cublasStatus_t cublasSetStream(cublasHandle_t handle, cudaStream_t stream) {
  *handle = {stream, false};
  return CUBLAS_STATUS_SUCCESS;
}
cublasStatus_t cublasSetWorkspace(cublasHandle_t handle, void* workspace, size_t bytes) {
  const auto turn = take_turn();
  handle->has_workspace = lies_in(Space::Device, workspace, bytes);
  return CUBLAS_STATUS_SUCCESS;
}
// No mode can make these sums less exact.
cublasStatus_t cublasSetMathMode(cublasHandle_t, cublasMath_t) { return CUBLAS_STATUS_SUCCESS; }

cublasStatus_t cublasGemmStridedBatchedEx(cublasHandle_t handle, cublasOperation_t a_way,
                                          cublasOperation_t b_way, int m, int n, int k,
                                          const void* alpha, const void* a_data,
                                          cudaDataType a_type, int lda, long long a_stride,
                                          const void* b_data, cudaDataType b_type, int ldb,
                                          long long b_stride, const void* beta, void* c_data,
                                          cudaDataType c_type, int ldc, long long c_stride,
                                          int batch, cublasComputeType_t sums, cublasGemmAlgo_t) {
  const auto turn = take_turn();
  const Matrix a{a_data, a_type, a_way == CUBLAS_OP_T, lda, a_stride, m, k};
  const Matrix b{b_data, b_type, b_way == CUBLAS_OP_T, ldb, b_stride, k, n};
  const Matrix c{c_data, c_type, false, ldc, c_stride, m, n};
  if (!handle->has_workspace || !a.is_valid(batch) || !b.is_valid(batch) || !c.is_valid(batch))
    return CUBLAS_STATUS_INVALID_VALUE;
  if (!is_supported(a_type, b_type, c_type, sums)) return CUBLAS_STATUS_NOT_SUPPORTED;
  if (a.size() == 2) {
    ++fake_half_products;
    fake_misaligned_products += a.suits_tensor_cores() && b.suits_tensor_cores() ? 0 : 1;
  }
  const auto value = [&](const void* x) {
    return a_type == CUDA_R_64F ? *static_cast<const double*>(x) : *static_cast<const float*>(x);
  };
  const Product product{
      a, b, c, batch, value(alpha), value(beta), sums == CUBLAS_COMPUTE_32F_FAST_TF32};
  return queue_on(handle->stream, product) == CUDA_SUCCESS ? CUBLAS_STATUS_SUCCESS
                                                           : CUBLAS_STATUS_EXECUTION_FAILED;
}

}  // extern "C"
