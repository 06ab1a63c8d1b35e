// It compiles only if the CUDA driver's declarations agree with NVIDIA's.
#include <cublasLt.h>
#include <cuda.h>
#include <nvrtc.h>

#include <string_view>

#include "gpu/drivers/cublas_api.h"
#include "gpu/drivers/cuda_api.h"
#include "same_abi.h"

namespace steppe::gpu::cuda {

STEPPE_CUDA_CALLS(STEPPE_SAME_CALL)
STEPPE_NVRTC_CALLS(STEPPE_SAME_CALL)
STEPPE_CUDA_CONSTANTS(STEPPE_SAME_CONSTANT)

STEPPE_CUBLAS_CALLS(STEPPE_SAME_CALL)
STEPPE_CUBLAS_CONSTANTS(STEPPE_SAME_CONSTANT)
static_assert(sizeof(ChosenProduct) == sizeof(cublasLtMatmulHeuristicResult_t) &&
              offsetof(cublasLtMatmulHeuristicResult_t, algo) == 0);

// The header renames a call to its current version. That must be the one loaded, but for the timer,
// whose first version is the only one that CUDA 12.0 has.
#define STEPPE_TEXT(name) #name
#define STEPPE_IS_CURRENT(name, ...)                            \
  static_assert(std::string_view(#name) == STEPPE_TEXT(name) || \
                std::string_view(#name) == "cuEventElapsedTime");
STEPPE_CUDA_CALLS(STEPPE_IS_CURRENT)
STEPPE_CUBLAS_CALLS(STEPPE_IS_CURRENT)

}  // namespace steppe::gpu::cuda
