// The calls and constants of OpenCL 1.2 and CLBlast that the driver uses, so that building needs no
// headers of either. tests/gpu/opencl_headers.cpp compares them with the real headers.
#pragma once

#include <cstddef>
#include <cstdint>

namespace steppe::gpu::opencl {

using Object = void*;
using Status = std::int32_t;
using Count = std::uint32_t;
using Flags = std::uint64_t;
using Size = std::size_t;

// The last parameters of every call that queues work: the events to wait for, and the call's own
// event.
#define STEPPE_EVENTS Count, const Object*, Object*

#define STEPPE_OPENCL_CALLS(X)                                                                   \
  X(clGetPlatformIDs, Status(Count, Object*, Count*))                                            \
  X(clGetDeviceIDs, Status(Object, Flags, Count, Object*, Count*))                               \
  X(clGetDeviceInfo, Status(Object, Count, Size, void*, Size*))                                  \
  X(clCreateContext, Object(const std::intptr_t*, Count, const Object*, void*, void*, Status*))  \
  X(clCreateCommandQueue, Object(Object, Object, Flags, Status*))                                \
  X(clCreateBuffer, Object(Object, Flags, Size, void*, Status*))                                 \
  X(clReleaseMemObject, Status(Object))                                                          \
  X(clEnqueueMapBuffer, void*(Object, Object, Count, Flags, Size, Size, STEPPE_EVENTS, Status*)) \
  X(clEnqueueWriteBuffer, Status(Object, Object, Count, Size, Size, const void*, STEPPE_EVENTS)) \
  X(clEnqueueReadBuffer, Status(Object, Object, Count, Size, Size, void*, STEPPE_EVENTS))        \
  X(clEnqueueCopyBuffer, Status(Object, Object, Object, Size, Size, Size, STEPPE_EVENTS))        \
  X(clEnqueueMarkerWithWaitList, Status(Object, STEPPE_EVENTS))                                  \
  X(clEnqueueBarrierWithWaitList, Status(Object, STEPPE_EVENTS))                                 \
  X(clWaitForEvents, Status(Count, const Object*))                                               \
  X(clReleaseEvent, Status(Object))                                                              \
  X(clGetEventProfilingInfo, Status(Object, Count, Size, void*, Size*))                          \
  X(clFlush, Status(Object))                                                                     \
  X(clFinish, Status(Object))                                                                    \
  X(clCreateProgramWithSource, Object(Object, Count, const char**, const Size*, Status*))        \
  X(clBuildProgram, Status(Object, Count, const Object*, const char*, void*, void*))             \
  X(clGetProgramBuildInfo, Status(Object, Object, Count, Size, void*, Size*))                    \
  X(clCreateKernel, Object(Object, const char*, Status*))                                        \
  X(clSetKernelArg, Status(Object, Count, Size, const void*))                                    \
  X(clEnqueueNDRangeKernel,                                                                      \
    Status(Object, Object, Count, const Size*, const Size*, const Size*, STEPPE_EVENTS))

// A matrix is passed as its buffer, offset and leading dimension. In a batch, its stride follows.
#define STEPPE_MATRIX Object, Size, Size
template <class T>
using Gemm = Status(int, int, int, Size, Size, Size, T, STEPPE_MATRIX, STEPPE_MATRIX, T,
                    STEPPE_MATRIX, Object*, Object*, Object);
template <class T>
using BatchedGemm = Status(int, int, int, Size, Size, Size, T, STEPPE_MATRIX, Size, STEPPE_MATRIX,
                           Size, T, STEPPE_MATRIX, Size, Size, Object*, Object*);
using GemmScratch = Status(int, int, int, Size, Size, Size, Size, Size, Size, Size, Size, Size,
                           Object*, Size*);

#define STEPPE_CLBLAST_CALLS(X)                     \
  X(CLBlastSgemmWithTempBuffer, Gemm<float>)        \
  X(CLBlastDgemmWithTempBuffer, Gemm<double>)       \
  X(CLBlastSGemmTempBufferSize, GemmScratch)        \
  X(CLBlastDGemmTempBufferSize, GemmScratch)        \
  X(CLBlastSgemmStridedBatched, BatchedGemm<float>) \
  X(CLBlastDgemmStridedBatched, BatchedGemm<double>)

#define STEPPE_OPENCL_CONSTANTS(X)                            \
  X(kGpus, CL_DEVICE_TYPE_GPU, 4)                             \
  X(kAllDevices, CL_DEVICE_TYPE_ALL, 0xFFFFFFFF)              \
  X(kComputeUnits, CL_DEVICE_MAX_COMPUTE_UNITS, 0x1002)       \
  X(kSharedBytes, CL_DEVICE_LOCAL_MEM_SIZE, 0x1023)           \
  X(kMostGroupThreads, CL_DEVICE_MAX_WORK_GROUP_SIZE, 0x1004) \
  X(kLargestBuffer, CL_DEVICE_MAX_MEM_ALLOC_SIZE, 0x1010)     \
  X(kFloatFeatures, CL_DEVICE_SINGLE_FP_CONFIG, 0x101B)       \
  X(kMemoryBytes, CL_DEVICE_GLOBAL_MEM_SIZE, 0x101F)          \
  X(kDeviceName, CL_DEVICE_NAME, 0x102B)                      \
  X(kDoubleFeatures, CL_DEVICE_DOUBLE_FP_CONFIG, 0x1032)      \
  X(kExactDivision, CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT, 128) \
  X(kTimedQueue, CL_QUEUE_PROFILING_ENABLE, 2)                \
  X(kReadWrite, CL_MEM_READ_WRITE, 1)                         \
  X(kInHostMemory, CL_MEM_ALLOC_HOST_PTR, 16)                 \
  X(kMapToWrite, CL_MAP_WRITE, 2)                             \
  X(kBuildLog, CL_PROGRAM_BUILD_LOG, 0x1183)                  \
  X(kEndTime, CL_PROFILING_COMMAND_END, 0x1283)               \
  X(kOutOfMemory, CL_MEM_OBJECT_ALLOCATION_FAILURE, -4)       \
  X(kByRows, CLBlastLayoutRowMajor, 101)                      \
  X(kAsItIs, CLBlastTransposeNo, 111)                         \
  X(kTransposed, CLBlastTransposeYes, 112)

#define STEPPE_DEFINE(name, theirs, value) inline constexpr auto name = value;
STEPPE_OPENCL_CONSTANTS(STEPPE_DEFINE)
#undef STEPPE_DEFINE

}  // namespace steppe::gpu::opencl
