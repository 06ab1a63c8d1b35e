// Matrix products by cuBLASLt, whose epilogue can add a bias or another matrix.
#pragma once

#include "gpu/driver.h"
#include "gpu/drivers/calls.h"
#include "gpu/drivers/cublas_api.h"

namespace steppe::gpu::cuda {

class Cublas {
 public:
  // The size that cuBLAS's manual advises for Hopper. Earlier GPUs need less.
  static constexpr Size kWorkspaceBytes = Size{32} << 20;

  // All calls go to `stream`, and so can share the workspace.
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
