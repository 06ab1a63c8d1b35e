#ifdef STEPPE_FENCE_BUFFERS
#include "cpu/fenced_workspace.h"

#include <sanitizer/asan_interface.h>

#include <algorithm>
#include <cstring>

namespace steppe::cpu {
namespace {

// Wider than any vector, and a multiple of the alignment that buffers need.
constexpr std::int64_t kFence = 128;

std::int64_t with_fence(std::int64_t bytes) { return (bytes + 2 * kFence - 1) / kFence * kFence; }

// Lays out the buffers of a slot with fences between them, including those inside its teams'
// memory. Returns their total size.
std::int64_t spread(const Plan& plan, int slot, Location* locations) {
  std::int64_t end = kFence;
  for (int i = 0; i < std::ssize(plan.locations); ++i) {
    if (plan.locations[i].slot != slot) continue;
    if (locations != nullptr) locations[i].offset = end;
    const auto inner = plan.inner_slots.find(i);
    end += inner != plan.inner_slots.end() ? spread(plan, inner->second, locations)
                                           : with_fence(plan.buffer_bytes[i]);
  }
  return end;
}

// Unpoisons a buffer and fills it with NaNs, so that reading what no step wrote shows too.
void open_up(std::byte* start, std::int64_t bytes) {
  ASAN_UNPOISON_MEMORY_REGION(start, bytes);
  std::memset(start, 0xFF, bytes);
}

void open_buffers(const Plan& plan, int slot, const Location* locations, std::byte* start) {
  for (int i = 0; i < std::ssize(plan.locations); ++i) {
    if (locations[i].slot != slot) continue;
    if (const auto inner = plan.inner_slots.find(i); inner != plan.inner_slots.end()) {
      open_buffers(plan, inner->second, locations, start + locations[i].offset);
    } else {
      open_up(start + locations[i].offset, plan.buffer_bytes[i]);
    }
  }
}

}  // namespace

FencedWorkspace::FencedWorkspace(const Plan& plan, Run& run)
    : table_bytes_(with_fence(std::ssize(plan.locations) * std::int64_t{sizeof(Location)})),
      shared_bytes_(spread(plan, kSharedSlot, nullptr)),
      area_bytes_(run.area_bytes + kFence),
      bytes_(table_bytes_ + shared_bytes_ + plan.threads * area_bytes_),
      workspace_(bytes_) {
  auto* const locations = reinterpret_cast<Location*>(workspace_.data());
  std::ranges::copy(plan.locations, locations);
  spread(plan, kSharedSlot, locations);
  run.locations = locations;
  run.areas = shared() + shared_bytes_;
  run.area_bytes = area_bytes_;
  ASAN_POISON_MEMORY_REGION(shared(), bytes_ - table_bytes_);
  for (int thread = 0; thread < plan.threads; ++thread) {
    std::byte* const area = run.areas + thread * area_bytes_;
    open_up(area, plan.slot_count * std::int64_t{sizeof(Slot)});
    open_up(area + run.scratch_offset, plan.scratch_bytes);
  }
  open_buffers(plan, kSharedSlot, locations, shared());
}

FencedWorkspace::~FencedWorkspace() { ASAN_UNPOISON_MEMORY_REGION(workspace_.data(), bytes_); }

}  // namespace steppe::cpu
#endif
