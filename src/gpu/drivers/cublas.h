// Matrix products by cuBLASLt, which can add a bias or another matrix as it stores its result.
#pragma once

#include "gpu/driver.h"
#include "gpu/drivers/calls.h"
#include "gpu/drivers/cublas_api.h"

namespace steppe::gpu::cuda {

class Cublas {
 public:
  // What its manual advises for Hopper, and more than earlier cards need.
  static constexpr Size kWorkspaceBytes = Size{32} << 20;

  // All its calls go to the one stream, and so can share the workspace.
  Cublas(const system::Library& library, Object stream, Object workspace);

  PlannedCall plan(const LibraryProduct& product) const;

 private:
  struct Api : Calls {
    STEPPE_CUBLAS_CALLS(STEPPE_CALL)
  };
  class Described;
  class Call;

  Api api_;
  Object handle_ = nullptr;
  Object stream_, workspace_;
};

}  // namespace steppe::gpu::cuda
