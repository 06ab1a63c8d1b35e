// Compiling CUDA source at run time, with a cache on disk.
#pragma once

#include <string>
#include <vector>

#include "gpu/drivers/calls.h"
#include "gpu/drivers/cuda_api.h"

namespace steppe::gpu::cuda {

// For one of the libraries of CUDA `release`, such as "nvrtc". With release 13, that of release 12
// will do too.
system::LibrarySearch search_for(const std::string& name, const std::string& package, int release);

class Compiler {
 public:
  // For a card of that architecture, such as 90. Throws DependencyError if NVRTC has dropped it.
  Compiler(int architecture, int release);

  // What cuModuleLoadData takes, for each module. They are compiled side by side.
  std::vector<std::string> images_of(const std::vector<std::string>& modules) const;

 private:
  struct Nvrtc : Calls {
    STEPPE_NVRTC_CALLS(STEPPE_CALL)
  };

  std::string image_of(const std::string& source) const;
  std::string compile(const std::string& source, std::string& log) const;

  Nvrtc nvrtc_;
  std::string version_;
  // Such as "sm_90", or "compute_90" to leave the last step to the driver of a newer card.
  std::string target_;
};

}  // namespace steppe::gpu::cuda
