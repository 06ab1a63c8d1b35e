// A workspace is one allocation, in which AddressSanitizer would see no overrun. In builds that
// have it, a program runs in a second workspace instead, where buffers lie apart between poisoned
// gaps.
#pragma once

#include <cstddef>
#include <cstdint>

#include "cpu/builder.h"
#include "runtime/workspace.h"

namespace steppe::cpu {

#ifdef STEPPE_FENCE_BUFFERS
inline constexpr bool kFencesBuffers = true;
#else
inline constexpr bool kFencesBuffers = false;
#endif

class FencedWorkspace {
 public:
  // Points `run` at its own locations and areas.
  FencedWorkspace(const Plan& plan, Run& run);
  ~FencedWorkspace();
  FencedWorkspace(const FencedWorkspace&) = delete;
  FencedWorkspace& operator=(const FencedWorkspace&) = delete;

  std::byte* shared() const { return workspace_.data() + table_bytes_; }

 private:
  std::int64_t table_bytes_, shared_bytes_, area_bytes_, bytes_;
  runtime::Workspace workspace_;
};

}  // namespace steppe::cpu
