// The calls and constants of the CUDA driver and NVRTC that steppe uses, so that building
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
  X(kOnlyThisThread, CU_STREAM_CAPTURE_MODE_THREAD_LOCAL, 1)

#define STEPPE_DEFINE_CONSTANT(name, theirs, value) inline constexpr int name = value;
STEPPE_CUDA_CONSTANTS(STEPPE_DEFINE_CONSTANT)

}  // namespace steppe::gpu::cuda
