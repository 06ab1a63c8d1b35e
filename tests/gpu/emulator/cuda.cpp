// Stands in for libcuda, under NVIDIA's own declarations: the card, its memory, streams and graphs.
// It refuses what the real one would, such as a call with no context, a copy beyond a buffer, or a
// wait or an allocation during a capture. launch.cpp has the calls about kernels.
#include <bit>
#include <cstdio>
#include <cstring>
#include <memory>

#include "memory.h"
#include "settings.h"
#include "streams.h"

#undef cuEventElapsedTime

struct CUctx_st {};
struct CUgraphExec_st {
  std::shared_ptr<const std::vector<emulator::Work>> work;
};

namespace {

using namespace emulator;

CUctx_st context;

// Runs a call that cannot be part of a graph.
template <class Action>
CUresult directly(const Action& action) {
  const auto turn = take_turn();
  if (const CUresult error = status_outside_capture()) return error;
  action();
  return status();
}

CUresult queue(CUstream stream, Work work) {
  const auto turn = take_turn();
  return queue_on(stream, std::move(work));
}

template <class T>
CUresult give(T* out, T value) {
  *out = value;
  return CUDA_SUCCESS;
}

char* host(CUdeviceptr pointer) { return std::bit_cast<char*>(pointer); }

CUresult check_device_range(CUdeviceptr first, std::size_t bytes) {
  const auto turn = take_turn();
  if (lies_in(Space::Device, host(first), bytes)) return CUDA_SUCCESS;
  return refuse(CUDA_ERROR_INVALID_VALUE, "the range lies in no buffer");
}

CUresult allocate_in(Space space, void** memory, std::size_t bytes) {
  if (bytes == 0) return CUDA_ERROR_INVALID_VALUE;
  const auto turn = take_turn();
  if (const CUresult error = status_outside_capture()) return error;
  const Buffer* const buffer = allocate(space, bytes);
  if (buffer == nullptr) return refuse(CUDA_ERROR_OUT_OF_MEMORY, "out of memory");
  return give<void*>(memory, buffer->first);
}

// As on a card, this waits for all queued work.
CUresult free_in(Space space, void* memory) {
  const auto turn = take_turn();
  Buffer* const buffer = buffer_near(memory);
  if (buffer == nullptr || buffer->first != memory || buffer->space != space)
    return refuse(CUDA_ERROR_INVALID_VALUE, "no buffer begins there");
  return directly([&] {
    run_everything();
    release(buffer);
  });
}

}  // namespace

extern "C" {

CUresult cuInit(unsigned flags) {
  if (flags != 0) return CUDA_ERROR_INVALID_VALUE;
  if (settings().cards > 0) return CUDA_SUCCESS;
  return refuse(CUDA_ERROR_NO_DEVICE, "no CUDA-capable device is detected");
}
CUresult cuGetErrorString(CUresult error, const char** text) {
  const auto turn = take_turn();
  return give(text, explanation(error).c_str());
}
// NVRTC asks any libcuda that it finds for its private tables.
CUresult cuGetExportTable(const void**, const CUuuid*) { return CUDA_ERROR_NOT_SUPPORTED; }
CUresult cuDriverGetVersion(int* version) { return give(version, 13'000); }
CUresult cuDeviceGetCount(int* count) { return give(count, settings().cards); }
CUresult cuDeviceGet(CUdevice* device, int ordinal) { return give(device, ordinal); }
CUresult cuDeviceGetName(char* name, int length, CUdevice) {
  std::snprintf(name, length, "an emulated sm_%d", settings().architecture);
  return CUDA_SUCCESS;
}
CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute attribute, CUdevice) {
  const Settings& card = settings();
  switch (attribute) {
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR: return give(value, card.architecture / 10);
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR: return give(value, card.architecture % 10);
    case CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK: return give(value, 1024);
    case CU_DEVICE_ATTRIBUTE_COOPERATIVE_LAUNCH: return give(value, 1);
    case CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT: return give(value, card.multiprocessors);
    case CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN:
      return give<int>(value, card.shared_bytes);
    default: return refuse(CUDA_ERROR_INVALID_VALUE, "the attribute is not emulated");
  }
}
CUresult cuDeviceTotalMem(size_t* bytes, CUdevice) {
  return give<size_t>(bytes, settings().memory_bytes);
}
CUresult cuDevicePrimaryCtxRetain(CUcontext* out, CUdevice) { return give(out, &context); }
CUresult cuDevicePrimaryCtxRelease(CUdevice) {
  const auto turn = take_turn();
  start_afresh();
  return CUDA_SUCCESS;
}
CUresult cuCtxSetCurrent(CUcontext given) {
  set_context(given);
  return CUDA_SUCCESS;
}
CUresult cuCtxSynchronize() { return directly(run_everything); }

CUresult cuMemGetInfo(size_t* free, size_t* total) {
  const auto turn = take_turn();
  *free = free_bytes();
  *total = settings().memory_bytes;
  return status();
}
CUresult cuMemAlloc(CUdeviceptr* pointer, size_t bytes) {
  void* memory = nullptr;
  if (const CUresult error = allocate_in(Space::Device, &memory, bytes)) return error;
  return give(pointer, std::bit_cast<CUdeviceptr>(memory));
}
CUresult cuMemFree(CUdeviceptr pointer) { return free_in(Space::Device, host(pointer)); }
CUresult cuMemHostAlloc(void** memory, size_t bytes, unsigned) {
  return allocate_in(Space::Pinned, memory, bytes);
}
CUresult cuMemFreeHost(void* memory) { return free_in(Space::Pinned, memory); }

// Only copies from or to pinned memory are asynchronous. Other host memory is no longer needed when
// the call returns.
CUresult cuMemcpyHtoDAsync(CUdeviceptr to, const void* from, size_t bytes, CUstream stream) {
  const auto turn = take_turn();
  if (const CUresult error = check_device_range(to, bytes)) return error;
  if (lies_in(Space::Pinned, from, bytes))
    return queue(stream, [=] { std::memcpy(host(to), from, bytes); });
  if (const CUresult error = status_outside_capture()) return error;
  const std::string staged(static_cast<const char*>(from), bytes);
  return queue(stream, [=] { staged.copy(host(to), bytes); });
}
CUresult cuMemcpyDtoHAsync(void* to, CUdeviceptr from, size_t bytes, CUstream stream) {
  const auto turn = take_turn();
  if (const CUresult error = check_device_range(from, bytes)) return error;
  const auto copy = [=] { std::memcpy(to, host(from), bytes); };
  if (lies_in(Space::Pinned, to, bytes)) return queue(stream, copy);
  return directly([&] {
    run_until(end_of(stream));
    copy();
  });
}
CUresult cuMemcpyDtoDAsync(CUdeviceptr to, CUdeviceptr from, size_t bytes, CUstream stream) {
  for (const CUdeviceptr first : {to, from}) {
    if (const CUresult error = check_device_range(first, bytes)) return error;
  }
  return queue(stream, [=] {
    if (settings().runs_kernels) std::memcpy(host(to), host(from), bytes);
  });
}
CUresult cuMemsetD8Async(CUdeviceptr to, unsigned char value, size_t bytes, CUstream stream) {
  if (const CUresult error = check_device_range(to, bytes)) return error;
  return queue(stream, [=] { std::memset(host(to), value, bytes); });
}

CUresult cuStreamCreate(CUstream* stream, unsigned) {
  return directly([&] { *stream = new_stream(); });
}
CUresult cuStreamSynchronize(CUstream stream) {
  return directly([&] { run_until(end_of(stream)); });
}
CUresult cuStreamWaitEvent(CUstream stream, CUevent event, unsigned) {
  return directly([&] { queue_on(stream, [place = *event] { run_until(place); }); });
}
CUresult cuEventCreate(CUevent* event, unsigned) {
  return directly([&] { *event = new CUevent_st; });
}
CUresult cuEventRecord(CUevent event, CUstream stream) {
  return directly([&] { *event = end_of(stream); });
}
CUresult cuEventSynchronize(CUevent event) {
  return directly([&] { run_until(*event); });
}
// The emulator has no clock, so every span takes a millisecond.
CUresult cuEventElapsedTime(float* milliseconds, CUevent first, CUevent second) {
  const auto turn = take_turn();
  for (CUevent event : {first, second}) {
    if (event->stream == nullptr) return refuse(CUDA_ERROR_INVALID_HANDLE, "an unrecorded event");
    if (event->stream->done < event->count)
      return refuse(CUDA_ERROR_NOT_READY, "nothing has waited for the event");
  }
  return give(milliseconds, 1.0F);
}

CUresult cuStreamBeginCapture(CUstream stream, CUstreamCaptureMode) {
  const auto turn = take_turn();
  return begin_capture(stream);
}
CUresult cuStreamEndCapture(CUstream stream, CUgraph* graph) {
  const auto turn = take_turn();
  return end_capture(stream, graph);
}
CUresult cuGraphInstantiateWithFlags(CUgraphExec* ready, CUgraph graph, unsigned long long) {
  return directly(
      [&] { *ready = new CUgraphExec_st{std::make_shared<std::vector<Work>>(graph->work)}; });
}
CUresult cuGraphDestroy(CUgraph graph) {
  return directly([&] { delete graph; });
}
CUresult cuGraphLaunch(CUgraphExec ready, CUstream stream) {
  return directly([&] {
    queue_on(stream, [all = ready->work] {
      for (const Work& work : *all) {
        if (status() == CUDA_SUCCESS) work();
      }
    });
  });
}
CUresult cuGraphExecDestroy(CUgraphExec ready) {
  return directly([&] { delete ready; });
}

}  // extern "C"
