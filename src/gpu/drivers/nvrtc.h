// Compiling CUDA source at run time, with a cache on disk.
#pragma once

#include <string>
#include <vector>

#include "gpu/drivers/calls.h"
#include "gpu/drivers/cuda_api.h"

namespace steppe::gpu::cuda {

// Where to look for a library of CUDA `release`, such as "nvrtc". If `release` is 13, the library
// of release 12 is accepted too.
system::LibrarySearch search_for(const std::string& name, const std::string& package, int release);

class Compiler {
 public:
  // For a GPU of that compute capability, such as 90. Throws DependencyError if NVRTC has dropped
  // it.
  Compiler(int architecture, int release);

  // Compiles the modules in parallel, and returns for each the image that cuModuleLoadData takes.
  std::vector<std::string> images_of(const std::vector<std::string>& modules) const;

 private:
  struct Nvrtc : Calls {
    STEPPE_NVRTC_CALLS(STEPPE_CALL)
  };

  std::string image_of(const std::string& source) const;
  std::string compile(const std::string& source, std::string& log) const;

  Nvrtc nvrtc_;
  std::string version_;
  // Such as "sm_90". For a GPU newer than NVRTC it is such as "compute_90", and the driver compiles
  // the PTX.
  std::string target_;
};

}  // namespace steppe::gpu::cuda
