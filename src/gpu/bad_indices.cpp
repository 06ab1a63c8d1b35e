#include "gpu/bad_indices.h"

#include <algorithm>

#include "graph/primitives/indexing.h"
#include "graph/state_lock.h"

namespace steppe::gpu {
namespace {

using Status = std::array<std::int32_t, kStatusWords>;

// Guarded by the BriefLock.
std::vector<graph::IndexCheck>& known_checks() {
  static auto* const checks = new std::vector<graph::IndexCheck>;
  return *checks;
}

void clear_status(DeviceContext& context, Address status) {
  constexpr Status kClear{};
  context.upload(Queue::Compute, reinterpret_cast<const std::byte*>(&kClear), status,
                 sizeof kClear);
}

}  // namespace

int number_check(const graph::Node& gather) {
  const graph::IndexCheck check = graph::IndexedRows(gather).check();
  const graph::BriefLock lock;
  std::vector<graph::IndexCheck>& checks = known_checks();
  const auto position = std::ranges::find(checks, check) - checks.begin();
  if (position == std::ssize(checks)) checks.push_back(check);
  return static_cast<int>(position) + 1;
}

Address status_of_this_thread(DeviceContext& context) {
  thread_local std::map<DeviceContext*, BufferPool::Lease> statuses;
  BufferPool::Lease& status = statuses[&context];
  if (status.block.handle == 0) {
    status = context.pool().take(sizeof(Status));
    // Every run uses the status, so the buffer's next owner must upload on the compute queue,
    // behind any kernels that still use it.
    status.block.last_run = std::numeric_limits<std::int64_t>::max();
    clear_status(context, status.address());
  }
  return status.address();
}

void throw_if_a_check_failed(DeviceContext& context) {
  const Address address = status_of_this_thread(context);
  Status status{};
  context.download(address, reinterpret_cast<std::byte*>(&status), sizeof status);
  if (status[0] == 0) return;
  clear_status(context, address);
  const graph::IndexCheck check = [&] {
    const graph::BriefLock lock;
    return known_checks().at(status[0] - 1);
  }();
  check.fail(std::int64_t{status[2]} << 32 | static_cast<std::uint32_t>(status[1]));
}

}  // namespace steppe::gpu
