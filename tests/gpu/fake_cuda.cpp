// Stands in for libcuda, under NVIDIA's own declarations. Its memory is the host's and its kernels
// do nothing, but it refuses what the real one would: a call with no context, a copy beyond a
// buffer, or a wait or an allocation during a capture.
#include "fake_cuda.h"

#include <bit>
#include <cstdlib>
#include <cstring>
#include <map>

#include <string>
#include <string_view>
#include <utility>
#include <vector>

#undef cuEventElapsedTime

struct CUctx_st {};
struct CUmod_st {};
struct CUfunc_st {};
struct CUevent_st {
  bool is_recorded = false;
};
struct CUgraph_st {
  std::vector<std::function<void()>> work;
};
struct CUgraphExec_st : CUgraph_st {};
struct CUstream_st {
  CUgraph capture = nullptr;
};

namespace {

CUctx_st context;
thread_local CUcontext current = nullptr;
thread_local bool is_capturing = false;
std::map<CUdeviceptr, std::size_t> allocations;

int setting(const char* name, int otherwise) {
  const char* const value = std::getenv(name);
  return value != nullptr ? std::stoi(value) : otherwise;
}

// For a call that cannot be part of a graph.
template <class Work>
CUresult directly(const Work& work) {
  if (current == nullptr) return CUDA_ERROR_INVALID_CONTEXT;
  if (is_capturing) return CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
  work();
  return CUDA_SUCCESS;
}

template <class T>
CUresult give(T* out, T value) {
  *out = value;
  return CUDA_SUCCESS;
}

void* host(CUdeviceptr pointer) { return std::bit_cast<void*>(pointer); }

CUresult copy(void* to, const void* from, std::size_t bytes, CUdeviceptr on_device) {
  if (!steppe::testing::is_device_memory(on_device, bytes)) return CUDA_ERROR_INVALID_VALUE;
  return directly([&] { std::memcpy(to, from, bytes); });
}

}  // namespace

CUresult steppe::testing::queue_on(CUstream stream, std::function<void()> work) {
  if (stream->capture == nullptr) return directly(work);
  stream->capture->work.push_back(std::move(work));
  return CUDA_SUCCESS;
}

bool steppe::testing::is_device_memory(CUdeviceptr first, std::size_t bytes) {
  const auto after = allocations.upper_bound(first);
  return after != allocations.begin() &&
         first + bytes <= std::prev(after)->first + std::prev(after)->second;
}

extern "C" {

CUresult cuInit(unsigned flags) {
  if (flags != 0) return CUDA_ERROR_INVALID_VALUE;
  return setting("FAKE_CUDA_CARDS", 1) > 0 ? CUDA_SUCCESS : CUDA_ERROR_NO_DEVICE;
}
CUresult cuGetErrorString(CUresult error, const char** text) {
  return give(text,
              error == CUDA_ERROR_NO_DEVICE ? "no CUDA-capable device is detected" : "a misuse");
}
// NVRTC asks any libcuda that it finds for its private tables.
CUresult cuGetExportTable(const void**, const CUuuid*) { return CUDA_ERROR_NOT_SUPPORTED; }
CUresult cuDriverGetVersion(int* version) { return give(version, 13'000); }
CUresult cuDeviceGetCount(int* count) { return give(count, setting("FAKE_CUDA_CARDS", 1)); }
CUresult cuDeviceGet(CUdevice* device, int ordinal) { return give(device, ordinal); }
CUresult cuDeviceGetName(char* name, int length, CUdevice) {
  std::strncpy(name, "a stand-in", length);
  return CUDA_SUCCESS;
}
CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute attribute, CUdevice) {
  const int architecture = setting("FAKE_CUDA_ARCHITECTURE", 90);
  if (attribute == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)
    return give(value, architecture / 10);
  if (attribute == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)
    return give(value, architecture % 10);
  if (attribute == CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK) return give(value, 1024);
  if (attribute == CU_DEVICE_ATTRIBUTE_COOPERATIVE_LAUNCH) return give(value, 1);
  if (attribute == CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)
    return give(value, architecture >= 90 ? 132 : 40);
  if (attribute == CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN)
    return give(value, (architecture >= 90 ? 227 : 64) * 1024);
  return CUDA_ERROR_INVALID_VALUE;
}
CUresult cuDeviceTotalMem(size_t* bytes, CUdevice) { return give(bytes, std::size_t{16} << 30); }
CUresult cuDevicePrimaryCtxRetain(CUcontext* out, CUdevice) { return give(out, &context); }
CUresult cuCtxSetCurrent(CUcontext given) { return give(&current, given); }

CUresult cuMemAlloc(CUdeviceptr* pointer, size_t bytes) {
  if (bytes == 0) return CUDA_ERROR_INVALID_VALUE;
  return directly([&] {
    char* const memory = static_cast<char*>(std::calloc(bytes, 1));
    allocations[*pointer = std::bit_cast<CUdeviceptr>(memory)] = bytes;
  });
}
CUresult cuMemFree(CUdeviceptr pointer) {
  if (allocations.erase(pointer) == 0) return CUDA_ERROR_INVALID_VALUE;
  return directly([&] { std::free(host(pointer)); });
}
CUresult cuMemHostAlloc(void** memory, size_t bytes, unsigned) {
  return directly([&] { *memory = std::malloc(bytes); });
}
CUresult cuMemcpyHtoDAsync(CUdeviceptr to, const void* from, size_t bytes, CUstream) {
  return copy(host(to), from, bytes, to);
}
CUresult cuMemcpyDtoHAsync(void* to, CUdeviceptr from, size_t bytes, CUstream) {
  return copy(to, host(from), bytes, from);
}
CUresult cuMemcpyDtoDAsync(CUdeviceptr to, CUdeviceptr from, size_t bytes, CUstream) {
  return copy(host(to), host(from), bytes, to);
}

CUresult cuStreamCreate(CUstream* stream, unsigned) {
  return directly([&] { *stream = new CUstream_st; });
}
CUresult cuStreamSynchronize(CUstream) {
  return directly([] {});
}
CUresult cuStreamWaitEvent(CUstream, CUevent, unsigned) {
  return directly([] {});
}
CUresult cuEventCreate(CUevent* event, unsigned) {
  return directly([&] { *event = new CUevent_st; });
}
CUresult cuEventRecord(CUevent event, CUstream) {
  return directly([&] { event->is_recorded = true; });
}
CUresult cuEventSynchronize(CUevent) {
  return directly([] {});
}
CUresult cuEventElapsedTime(float* milliseconds, CUevent first, CUevent second) {
  if (!first->is_recorded || !second->is_recorded) return CUDA_ERROR_INVALID_HANDLE;
  return give(milliseconds, 1.0F);
}

CUresult cuModuleLoadData(CUmodule* module, const void* image) {
  const std::string_view start(static_cast<const char*>(image), 4);
  if (start != "\177ELF" && !start.starts_with("//")) return CUDA_ERROR_INVALID_IMAGE;
  return directly([&] { *module = new CUmod_st; });
}
CUresult cuModuleGetFunction(CUfunction* function, CUmodule, const char*) {
  return directly([&] { *function = new CUfunc_st; });
}
CUresult cuLaunchKernel(CUfunction function, unsigned groups, unsigned, unsigned, unsigned threads,
                        unsigned, unsigned, unsigned, CUstream stream, void** parameters, void**) {
  if (function == nullptr || groups == 0 || threads > 1024 ||
      !steppe::testing::is_device_memory(*static_cast<CUdeviceptr*>(parameters[0]), 0)) {
    return CUDA_ERROR_INVALID_VALUE;
  }
  return steppe::testing::queue_on(stream, [] {});
}
CUresult cuLaunchCooperativeKernel(CUfunction function, unsigned groups, unsigned y, unsigned z,
                                   unsigned threads, unsigned rows, unsigned layers,
                                   unsigned shared, CUstream stream, void** parameters) {
  return cuLaunchKernel(function, groups, y, z, threads, rows, layers, shared, stream, parameters,
                        nullptr);
}
CUresult cuFuncSetAttribute(CUfunction, CUfunction_attribute, int) {
  return directly([] {});
}

CUresult cuStreamBeginCapture(CUstream stream, CUstreamCaptureMode) {
  return directly([&] {
    stream->capture = new CUgraph_st;
    is_capturing = true;
  });
}
CUresult cuStreamEndCapture(CUstream stream, CUgraph* graph) {
  if (!std::exchange(is_capturing, false)) return CUDA_ERROR_ILLEGAL_STATE;
  return give(graph, std::exchange(stream->capture, nullptr));
}
CUresult cuGraphInstantiateWithFlags(CUgraphExec* ready, CUgraph graph, unsigned long long) {
  return directly([&] { *ready = new CUgraphExec_st{*graph}; });
}
CUresult cuGraphDestroy(CUgraph graph) {
  return directly([&] { delete graph; });
}
CUresult cuGraphLaunch(CUgraphExec ready, CUstream) {
  return directly([&] {
    for (const auto& work : ready->work) work();
  });
}
CUresult cuGraphExecDestroy(CUgraphExec ready) {
  return directly([&] { delete ready; });
}

}  // extern "C"
