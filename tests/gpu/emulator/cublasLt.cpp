// Stands in for cuBLASLt, under NVIDIA's own declarations. It checks a product's arguments by the
// manual's rules, and computes it in column-major order, as cuBLAS does.
#include <cublasLt.h>

#include <algorithm>
#include <cstring>
#include <map>

#include "elements.h"
#include "memory.h"
#include "settings.h"
#include "streams.h"

namespace {

using namespace emulator;

// Any descriptor is a table of its attributes.
using Attributes = std::map<int, long long>;

Attributes& from(void* descriptor) { return *static_cast<Attributes*>(descriptor); }

template <class Handle>
cublasStatus_t create(Handle* descriptor, const Attributes& first) {
  *descriptor = static_cast<Handle>(static_cast<void*>(new Attributes(first)));
  return CUBLAS_STATUS_SUCCESS;
}
cublasStatus_t destroy(void* descriptor) {
  delete &from(descriptor);
  return CUBLAS_STATUS_SUCCESS;
}
cublasStatus_t set(void* descriptor, int name, const void* value, size_t bytes, bool is_long) {
  if (bytes != (is_long ? 8 : 4)) return CUBLAS_STATUS_INVALID_VALUE;
  std::memcpy(&(from(descriptor)[name] = 0), value, bytes);
  return CUBLAS_STATUS_SUCCESS;
}

struct Matrix : Elements {
  Matrix(const void* first, cublasLtMatrixLayout_t layout, bool transposes = false)
      : Elements{first, static_cast<cudaDataType>(from(layout)[CUBLASLT_MATRIX_LAYOUT_TYPE])},
        is_transposed(transposes),
        leading(from(layout)[CUBLASLT_MATRIX_LAYOUT_LD]),
        stride(from(layout)[CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET]),
        batch(from(layout)[CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT]),
        rows(from(layout)[CUBLASLT_MATRIX_LAYOUT_ROWS]),
        columns(from(layout)[CUBLASLT_MATRIX_LAYOUT_COLS]) {
    if (is_transposed) std::swap(rows, columns);
  }

  long long at(long long matrix, long long row, long long column) const {
    return matrix * stride + (is_transposed ? row * leading + column : column * leading + row);
  }
  bool is_valid(unsigned long long alignment) const {
    return leading >= (is_transposed ? columns : rows) && is_aligned(alignment) &&
           lies_in(Space::Device, data, (at(batch - 1, rows - 1, columns - 1) + 1) * size());
  }
  bool suits_tensor_cores() const {
    return is_aligned(16) && (leading | stride | (is_transposed ? columns : rows)) % 8 == 0;
  }

  bool is_transposed;
  long long leading, stride, batch, rows, columns;
};

struct Product {
  Matrix a, b, addend, c;
  Elements bias;
  double alpha, beta;
  bool rounds_to_tf32;

  // Like a GPU, it sums a long axis in pieces, which loses less than one running sum would.
  template <class T>
  void compute(int matrix) const {
    constexpr long long kPiece = 64;
    std::vector<T> left(a.rows * a.columns), sums(c.rows), piece(c.rows);
    for (long long k = 0; k < a.columns; ++k) {
      for (long long i = 0; i < a.rows; ++i)
        left[k * a.rows + i] = a.get(a.at(matrix, i, k), rounds_to_tf32);
    }
    for (long long column = 0; column < c.columns; ++column) {
      std::ranges::fill(sums, 0);
      for (long long first = 0; first < a.columns; first += kPiece) {
        std::ranges::fill(piece, 0);
        for (long long k = first; k < std::min(first + kPiece, a.columns); ++k) {
          const T right = b.get(b.at(matrix, k, column), rounds_to_tf32);
          for (long long i = 0; i < c.rows; ++i) piece[i] += left[k * a.rows + i] * right;
        }
        for (long long i = 0; i < c.rows; ++i) sums[i] += piece[i];
      }
      for (long long i = 0; i < c.rows; ++i) {
        const double more = beta == 0 ? 0 : beta * addend.get(addend.at(matrix, i, column));
        c.set(c.at(matrix, i, column), alpha * sums[i] + more + (bias.data ? bias.get(i) : 0));
      }
    }
  }

  void operator()() const {
    for (int matrix = 0; matrix < c.batch && settings().runs_kernels; ++matrix)
      a.type == CUDA_R_64F ? compute<double>(matrix) : compute<float>(matrix);
  }
};

bool is_supported(cudaDataType a, cudaDataType b, cudaDataType c, long long sums) {
  if (a != b || (a == CUDA_R_16BF && settings().architecture < 80)) return false;
  if (a == CUDA_R_64F) return c == a && sums == CUBLAS_COMPUTE_64F;
  if (sums == CUBLAS_COMPUTE_32F_FAST_TF32) return a == CUDA_R_32F && c == a;
  return sums == CUBLAS_COMPUTE_32F && (c == a || c == CUDA_R_32F);
}

}  // namespace

extern "C" {

// Counts of all 16-bit products, and of those that miss the alignment that tensor cores need.
int fake_half_products = 0;
int fake_misaligned_products = 0;

cublasStatus_t cublasLtCreate(cublasLtHandle_t* handle) { return create(handle, {}); }

cublasStatus_t cublasLtMatmulDescCreate(cublasLtMatmulDesc_t* product, cublasComputeType_t sums,
                                        cudaDataType_t) {
  return create(product, {{CUBLASLT_MATMUL_DESC_COMPUTE_TYPE, sums}});
}
cublasStatus_t cublasLtMatmulDescSetAttribute(cublasLtMatmulDesc_t product,
                                              cublasLtMatmulDescAttributes_t name,
                                              const void* value, size_t bytes) {
  return set(product, name, value, bytes, name == CUBLASLT_MATMUL_DESC_BIAS_POINTER);
}
cublasStatus_t cublasLtMatmulDescDestroy(cublasLtMatmulDesc_t product) { return destroy(product); }

cublasStatus_t cublasLtMatrixLayoutCreate(cublasLtMatrixLayout_t* layout, cudaDataType type,
                                          uint64_t rows, uint64_t columns, int64_t leading) {
  return create(layout, {{CUBLASLT_MATRIX_LAYOUT_TYPE, type},
                         {CUBLASLT_MATRIX_LAYOUT_ROWS, rows},
                         {CUBLASLT_MATRIX_LAYOUT_COLS, columns},
                         {CUBLASLT_MATRIX_LAYOUT_LD, leading},
                         {CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, 1}});
}
cublasStatus_t cublasLtMatrixLayoutSetAttribute(cublasLtMatrixLayout_t layout,
                                                cublasLtMatrixLayoutAttribute_t name,
                                                const void* value, size_t bytes) {
  return set(layout, name, value, bytes, name == CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET);
}
cublasStatus_t cublasLtMatrixLayoutDestroy(cublasLtMatrixLayout_t layout) {
  return destroy(layout);
}

cublasStatus_t cublasLtMatmulPreferenceCreate(cublasLtMatmulPreference_t* wishes) {
  return create(wishes,
                {{CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK, CUBLASLT_REDUCTION_SCHEME_MASK}});
}
cublasStatus_t cublasLtMatmulPreferenceSetAttribute(cublasLtMatmulPreference_t wishes,
                                                    cublasLtMatmulPreferenceAttributes_t name,
                                                    const void* value, size_t bytes) {
  return set(wishes, name, value, bytes, name == CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES);
}
cublasStatus_t cublasLtMatmulPreferenceDestroy(cublasLtMatmulPreference_t wishes) {
  return destroy(wishes);
}

// The algorithm records the four alignments and the workspace that it was promised, and
// cublasLtMatmul checks them.
cublasStatus_t cublasLtMatmulAlgoGetHeuristic(cublasLtHandle_t, cublasLtMatmulDesc_t product,
                                              cublasLtMatrixLayout_t a, cublasLtMatrixLayout_t b,
                                              cublasLtMatrixLayout_t, cublasLtMatrixLayout_t d,
                                              cublasLtMatmulPreference_t wishes, int,
                                              cublasLtMatmulHeuristicResult_t* found, int* count) {
  const Matrix result(nullptr, d);
  Attributes& wished = from(wishes);
  // Parts of a sum that were added in 16 bits would lose digits.
  const bool may_round_parts =
      result.size() == 2 && (wished[CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK] &
                             ~CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE);
  if (may_round_parts || environment("EMULATED_CUBLAS") == "off" ||
      !is_supported(Matrix(nullptr, a).type, Matrix(nullptr, b).type, result.type,
                    from(product)[CUBLASLT_MATMUL_DESC_COMPUTE_TYPE])) {
    return CUBLAS_STATUS_NOT_SUPPORTED;
  }
  for (int i = 0; i < 4; ++i) {
    const long long alignment = wished[CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES + i];
    found->algo.data[i] = alignment == 0 ? 256 : alignment;
  }
  found->algo.data[4] = wished[CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES];
  *count = 1;
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatmul(cublasLtHandle_t, cublasLtMatmulDesc_t described, const void* alpha,
                              const void* a_data, cublasLtMatrixLayout_t a_layout,
                              const void* b_data, cublasLtMatrixLayout_t b_layout, const void* beta,
                              const void* c_data, cublasLtMatrixLayout_t c_layout, void* d_data,
                              cublasLtMatrixLayout_t d_layout,
                              const cublasLtMatmulAlgo_t* algorithm, void* workspace,
                              size_t workspace_bytes, cudaStream_t stream) {
  const auto turn = take_turn();
  Attributes& how = from(described);
  const Matrix a(a_data, a_layout, how[CUBLASLT_MATMUL_DESC_TRANSA] == CUBLAS_OP_T);
  const Matrix b(b_data, b_layout, how[CUBLASLT_MATMUL_DESC_TRANSB] == CUBLAS_OP_T);
  const Matrix c(c_data, c_layout), d(d_data, d_layout);
  const bool has_bias = how[CUBLASLT_MATMUL_DESC_EPILOGUE] == CUBLASLT_EPILOGUE_BIAS;
  const Elements bias{
      has_bias ? std::bit_cast<void*>(how[CUBLASLT_MATMUL_DESC_BIAS_POINTER]) : nullptr, d.type};
  const std::uint64_t* promised = algorithm->data;
  bool is_valid = a.rows == d.rows && a.columns == b.rows && b.columns == d.columns &&
                  c.rows == d.rows && c.columns == d.columns && c.type == d.type &&
                  workspace_bytes >= promised[4] &&
                  lies_in(Space::Device, workspace, workspace_bytes) &&
                  (!has_bias || lies_in(Space::Device, bias.data, d.rows * d.size()));
  // No preference covers the bias, of which a real kernel may read 16 bytes at once.
  is_valid = is_valid && bias.is_aligned(16);
  for (const Matrix& x : {a, b, c, d})
    is_valid = is_valid && x.batch == d.batch && x.is_valid(*promised++);
  if (!is_valid) return CUBLAS_STATUS_INVALID_VALUE;
  if (a.size() == 2) {
    ++fake_half_products;
    fake_misaligned_products += a.suits_tensor_cores() && b.suits_tensor_cores() ? 0 : 1;
  }
  const auto factor = [&](const void* x) {
    return Elements{x, a.type == CUDA_R_64F ? CUDA_R_64F : CUDA_R_32F}.get(0);
  };
  const bool rounds = how[CUBLASLT_MATMUL_DESC_COMPUTE_TYPE] == CUBLAS_COMPUTE_32F_FAST_TF32;
  const Product product{a, b, c, d, bias, factor(alpha), factor(beta), rounds};
  return queue_on(stream, product) == CUDA_SUCCESS ? CUBLAS_STATUS_SUCCESS
                                                   : CUBLAS_STATUS_EXECUTION_FAILED;
}

}  // extern "C"
