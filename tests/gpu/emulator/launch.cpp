// The calls of libcuda that load and launch kernels.
#include <algorithm>
#include <stdexcept>
#include <string_view>

#include "image.h"
#include "mutation.h"
#include "settings.h"
#include "streams.h"

struct CUmod_st {
  // Null unless kernels run.
  std::unique_ptr<emulator::Module> module;
};

struct CUfunc_st {
  const emulator::Module* module;
  std::string name;
  const emulator::Entry* entry;
  std::int64_t shared_limit;
};

namespace {

using namespace emulator;

// How many blocks a multiprocessor is sure to hold. The host's compiler cannot count registers, so
// each thread is assumed to take as many of the 65,536 as it may.
std::int64_t resident_blocks(std::int64_t threads, std::int64_t shared_bytes) {
  const std::int64_t reserved = settings().architecture >= 80 ? 1024 : 0;
  const std::int64_t by_registers = std::max<std::int64_t>(1, 8 / ((threads + 31) / 32));
  return std::min(by_registers, (settings().shared_bytes + reserved) /
                                    std::max<std::int64_t>(1, shared_bytes + reserved));
}

CUresult start(CUfunction function, Launch launch, CUstream stream, void** parameters) {
  const auto turn = take_turn();
  if (function == nullptr) return CUDA_ERROR_INVALID_HANDLE;
  const std::int64_t threads =
      std::int64_t{1} * launch.threads.x * launch.threads.y * launch.threads.z;
  const std::int64_t blocks = std::int64_t{1} * launch.blocks.x * launch.blocks.y * launch.blocks.z;
  if (blocks == 0 || launch.blocks.x >> 31 != 0 ||
      std::max(launch.blocks.y, launch.blocks.z) > 65535)
    return refuse(CUDA_ERROR_INVALID_VALUE, "a grid of " + std::to_string(blocks) + " blocks");
  if (threads == 0 || threads > 1024 ||
      (function->entry != nullptr && threads > function->entry->most_threads)) {
    return refuse(CUDA_ERROR_INVALID_VALUE, "a block of " + std::to_string(threads) + " threads");
  }
  if (launch.shared_bytes > function->shared_limit) {
    return refuse(CUDA_ERROR_INVALID_VALUE,
                  "too much shared memory: " + std::to_string(launch.shared_bytes) + " bytes");
  }
  if (launch.is_cooperative &&
      blocks > settings().multiprocessors * resident_blocks(threads, launch.shared_bytes)) {
    return refuse(CUDA_ERROR_COOPERATIVE_LAUNCH_TOO_LARGE,
                  "too many blocks in a cooperative launch: " + std::to_string(blocks));
  }
  if (function->entry == nullptr) return queue_on(stream, [] {});
  launch.module = function->module;
  launch.name = function->name;
  launch.entry = function->entry;
  unsigned parameter_bytes = 0;
  for (const unsigned* size = launch.entry->sizes; *size != 0; ++size, ++parameters) {
    const auto* const value = static_cast<const char*>(*parameters);
    launch.parameters.emplace_back(value, value + *size);
    parameter_bytes += *size;
  }
  if (parameter_bytes > 4096)
    return refuse(CUDA_ERROR_INVALID_VALUE, "over 4 KB of parameters, which needs a new driver");
  return queue_on(stream, [launch = std::move(launch)] {
    if (const std::string fault = run_and_mutate(launch); !fault.empty()) fail_from_now_on(fault);
  });
}

}  // namespace

extern "C" {

CUresult cuModuleLoadData(CUmodule* module, const void* image) {
  const auto turn = take_turn();
  if (const CUresult error = status_outside_capture()) return error;
  const std::string_view text(static_cast<const char*>(image));
  const bool is_source = text.starts_with(kImageHeading);
  if (!is_source &&
      (settings().runs_kernels || !(text.starts_with("\177ELF") || text.starts_with("//"))))
    return refuse(CUDA_ERROR_INVALID_IMAGE, "the image is not from the emulator's NVRTC");
  auto loaded = std::make_unique<CUmod_st>();
  try {
    if (settings().runs_kernels)
      loaded->module = std::make_unique<Module>(std::string(text.substr(kImageHeading.size())));
  } catch (const std::runtime_error& error) {
    return refuse(CUDA_ERROR_INVALID_IMAGE, error.what());
  }
  *module = loaded.release();
  return CUDA_SUCCESS;
}

CUresult cuModuleGetFunction(CUfunction* function, CUmodule loaded, const char* name) {
  const auto turn = take_turn();
  const Module* const module = loaded->module.get();
  const Entry* const entry = module != nullptr ? module->entry(name) : nullptr;
  if (module != nullptr && entry == nullptr) return refuse(CUDA_ERROR_NOT_FOUND, "no such kernel");
  const std::int64_t limit = std::min<std::int64_t>(48 << 10, settings().shared_bytes);
  *function = new CUfunc_st{module, name, entry, limit};
  return status_outside_capture();
}

CUresult cuFuncSetAttribute(CUfunction function, CUfunction_attribute attribute, int value) {
  const auto turn = take_turn();
  if (attribute != CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES)
    return refuse(CUDA_ERROR_INVALID_VALUE, "the attribute is not emulated");
  if (value > settings().shared_bytes)
    return refuse(CUDA_ERROR_INVALID_VALUE, "more shared memory than the card has");
  function->shared_limit = value;
  return status();
}

CUresult cuLaunchKernel(CUfunction function, unsigned x, unsigned y, unsigned z, unsigned columns,
                        unsigned rows, unsigned layers, unsigned shared, CUstream stream,
                        void** parameters, void**) {
  return start(function,
               {.blocks = {x, y, z}, .threads = {columns, rows, layers}, .shared_bytes = shared},
               stream, parameters);
}

CUresult cuLaunchCooperativeKernel(CUfunction function, unsigned x, unsigned y, unsigned z,
                                   unsigned columns, unsigned rows, unsigned layers,
                                   unsigned shared, CUstream stream, void** parameters) {
  return start(function,
               {.blocks = {x, y, z},
                .threads = {columns, rows, layers},
                .shared_bytes = shared,
                .is_cooperative = true},
               stream, parameters);
}

}  // extern "C"
