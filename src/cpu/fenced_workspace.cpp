#ifdef STEPPE_FENCE_BUFFERS
#include "cpu/fenced_workspace.h"

#include <sanitizer/asan_interface.h>

#include <cstring>

namespace steppe::cpu {
namespace {

// Wider than any vector, and a multiple of the alignment that buffers need.
constexpr std::int64_t kFence = 128;

std::int64_t with_fence(std::int64_t bytes) { return (bytes + 2 * kFence - 1) / kFence * kFence; }

std::int64_t fenced_bytes(const Plan& plan, int slot) {
  std::int64_t bytes = kFence;
  for (std::size_t i = 0; i < plan.locations.size(); ++i) {
    if (plan.locations[i].slot == slot) bytes += with_fence(plan.buffer_bytes[i]);
  }
  return bytes;
}

// As a float its contents are NaN, so reading what no step wrote shows too.
void open_up(std::byte* start, std::int64_t bytes) {
  ASAN_UNPOISON_MEMORY_REGION(start, bytes);
  std::memset(start, 0xFF, bytes);
}

}  // namespace

FencedWorkspace::FencedWorkspace(const Plan& plan, std::int64_t locals_offset, Run& run)
    : table_bytes_(with_fence(std::ssize(plan.locations) * std::int64_t{sizeof(Location)})),
      shared_bytes_(fenced_bytes(plan, kSharedSlot)),
      area_bytes_(locals_offset + fenced_bytes(plan, kLocalSlot)),
      bytes_(table_bytes_ + shared_bytes_ + plan.threads * area_bytes_),
      workspace_(bytes_) {
  auto* const locations = reinterpret_cast<Location*>(workspace_.data());
  run.locations = locations;
  run.areas = shared() + shared_bytes_;
  run.area_bytes = area_bytes_;
  ASAN_POISON_MEMORY_REGION(shared(), bytes_ - table_bytes_);
  const auto open_in_each_area = [&](std::int64_t offset, std::int64_t bytes) {
    for (int thread = 0; thread < plan.threads; ++thread)
      open_up(run.areas + thread * area_bytes_ + offset, bytes);
  };
  open_in_each_area(0, plan.slot_count * std::int64_t{sizeof(Slot)});
  open_in_each_area(run.scratch_offset, plan.scratch_bytes);

  std::int64_t next_offset[] = {kFence, kFence};
  for (std::size_t i = 0; i < plan.locations.size(); ++i) {
    Location& location = locations[i] = plan.locations[i];
    if (location.slot != kSharedSlot && location.slot != kLocalSlot) continue;
    const std::int64_t bytes = plan.buffer_bytes[i];
    location.offset = next_offset[location.slot];
    next_offset[location.slot] += with_fence(bytes);
    if (location.slot == kSharedSlot) {
      open_up(shared() + location.offset, bytes);
    } else {
      open_in_each_area(locals_offset + location.offset, bytes);
    }
  }
}

FencedWorkspace::~FencedWorkspace() { ASAN_UNPOISON_MEMORY_REGION(workspace_.data(), bytes_); }

}  // namespace steppe::cpu
#endif
