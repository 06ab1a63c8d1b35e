// The calls and constants of the CUDA driver, NVRTC and cuBLAS that steppe uses, so that building
// needs no toolkit. tests/gpu/cuda_headers.cpp compares them with NVIDIA's headers.
#pragma once

#include <cstddef>
#include <cstdint>

namespace steppe::gpu::cuda {

using Object = void*;
using Status = int;
using Pointer = std::uint64_t;
using Size = std::size_t;

#define STEPPE_CUDA_CALLS(X)                                                                    \
  X(cuInit, Status(unsigned))                                                                   \
  X(cuGetErrorString, Status(Status, const char**))                                             \
  X(cuDriverGetVersion, Status(int*))                                                           \
  X(cuDeviceGetCount, Status(int*))                                                             \
  X(cuDeviceGet, Status(int*, int))                                                             \
  X(cuDeviceGetName, Status(char*, int, int))                                                   \
  X(cuDeviceGetAttribute, Status(int*, int, int))                                               \
  X(cuDeviceTotalMem_v2, Status(Size*, int))                                                    \
  X(cuDevicePrimaryCtxRetain, Status(Object*, int))                                             \
  X(cuCtxSetCurrent, Status(Object))                                                            \
  X(cuMemAlloc_v2, Status(Pointer*, Size))                                                      \
  X(cuMemFree_v2, Status(Pointer))                                                              \
  X(cuMemGetInfo_v2, Status(Size*, Size*))                                                      \
  X(cuMemHostAlloc, Status(void**, Size, unsigned))                                             \
  X(cuMemcpyHtoDAsync_v2, Status(Pointer, const void*, Size, Object))                           \
  X(cuMemcpyDtoHAsync_v2, Status(void*, Pointer, Size, Object))                                 \
  X(cuMemcpyDtoDAsync_v2, Status(Pointer, Pointer, Size, Object))                               \
  X(cuStreamCreate, Status(Object*, unsigned))                                                  \
  X(cuStreamSynchronize, Status(Object))                                                        \
  X(cuStreamWaitEvent, Status(Object, Object, unsigned))                                        \
  X(cuEventCreate, Status(Object*, unsigned))                                                   \
  X(cuEventRecord, Status(Object, Object))                                                      \
  X(cuEventSynchronize, Status(Object))                                                         \
  X(cuModuleLoadData, Status(Object*, const void*))                                             \
  X(cuModuleGetFunction, Status(Object*, Object, const char*))                                  \
  X(cuLaunchKernel, Status(Object, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned,  \
                           unsigned, Object, void**, void**))                                   \
  X(cuLaunchCooperativeKernel, Status(Object, unsigned, unsigned, unsigned, unsigned, unsigned, \
                                      unsigned, unsigned, Object, void**))                      \
  X(cuFuncSetAttribute, Status(Object, int, int))                                               \
  X(cuStreamBeginCapture_v2, Status(Object, int))                                               \
  X(cuStreamEndCapture, Status(Object, Object*))                                                \
  X(cuGraphInstantiateWithFlags, Status(Object*, Object, std::uint64_t))                        \
  X(cuGraphDestroy, Status(Object))                                                             \
  X(cuGraphLaunch, Status(Object, Object))                                                      \
  X(cuGraphExecDestroy, Status(Object))                                                         \
  X(cuEventElapsedTime, Status(float*, Object, Object))

#define STEPPE_NVRTC_CALLS(X)                                                               \
  X(nvrtcVersion, Status(int*, int*))                                                       \
  X(nvrtcGetNumSupportedArchs, Status(int*))                                                \
  X(nvrtcGetSupportedArchs, Status(int*))                                                   \
  X(nvrtcCreateProgram,                                                                     \
    Status(Object*, const char*, const char*, int, const char* const*, const char* const*)) \
  X(nvrtcCompileProgram, Status(Object, int, const char* const*))                           \
  X(nvrtcGetProgramLogSize, Status(Object, Size*))                                          \
  X(nvrtcGetProgramLog, Status(Object, char*))                                              \
  X(nvrtcGetCUBINSize, Status(Object, Size*))                                               \
  X(nvrtcGetCUBIN, Status(Object, char*))                                                   \
  X(nvrtcGetPTXSize, Status(Object, Size*))                                                 \
  X(nvrtcGetPTX, Status(Object, char*))                                                     \
  X(nvrtcDestroyProgram, Status(Object*))

// A matrix is its address, dtype, leading dimension and stride in the batch.
#define STEPPE_CUBLAS_CALLS(X)                                                                    \
  X(cublasCreate_v2, Status(Object*))                                                             \
  X(cublasSetStream_v2, Status(Object, Object))                                                   \
  X(cublasSetWorkspace_v2, Status(Object, void*, Size))                                           \
  X(cublasGemmStridedBatchedEx, Status(Object, int, int, int, int, int, const void*, const void*, \
                                       int, int, long long, const void*, int, int, long long,     \
                                       const void*, void*, int, int, long long, int, int, int))

#define STEPPE_CUDA_CONSTANTS(X)                                            \
  X(kOutOfMemory, CUDA_ERROR_OUT_OF_MEMORY, 2)                              \
  X(kMajor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, 75)               \
  X(kMinor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, 76)               \
  X(kMostThreads, CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK, 1)             \
  X(kMultiprocessors, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, 16)         \
  X(kCooperates, CU_DEVICE_ATTRIBUTE_COOPERATIVE_LAUNCH, 95)                \
  X(kMostShared, CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN, 97) \
  X(kSharedLimit, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, 8)       \
  X(kApartFromOthers, CU_STREAM_NON_BLOCKING, 1)                            \
  X(kOnlyThisThread, CU_STREAM_CAPTURE_MODE_THREAD_LOCAL, 1)                \
  X(kAsItIs, CUBLAS_OP_N, 0)                                                \
  X(kTransposed, CUBLAS_OP_T, 1)                                            \
  X(kFloat32, CUDA_R_32F, 0)                                                \
  X(kFloat64, CUDA_R_64F, 1)                                                \
  X(kFloat16, CUDA_R_16F, 2)                                                \
  X(kBFloat16, CUDA_R_16BF, 14)                                             \
  X(kSumsInFloat32, CUBLAS_COMPUTE_32F, 68)                                 \
  X(kSumsInFloat64, CUBLAS_COMPUTE_64F, 70)                                 \
  X(kAnyAlgorithm, CUBLAS_GEMM_DEFAULT, -1)

#define STEPPE_DEFINE(name, theirs, value) inline constexpr int name = value;
STEPPE_CUDA_CONSTANTS(STEPPE_DEFINE)
#undef STEPPE_DEFINE

}  // namespace steppe::gpu::cuda
