// A workspace is one allocation, within which AddressSanitizer would see no overrun. So in
// sanitizer builds a program runs in a second workspace, whose buffers are separated by poisoned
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
  // Points `run` at this workspace's locations and areas.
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
